package containerd

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"azure-node-agent/agent/host"
	"azure-node-agent/steps/internal/command"
)

const askTimeout = time.Minute

var (
	firstRelease  = regexp.MustCompile(` v?1\.\d`)
	pluginFailure = regexp.MustCompile(`(?m)^\s*Message:\s*(.+)$`)
)

// LoadFor is Load as the node's containerd would do it. That is asked for its release only if it matters.
func LoadFor(ctx context.Context, node host.View, mainPath string, content []byte) (Config, error) {
	c, err := Load(node.Files, mainPath, content)
	if err != nil {
		return c, err
	}
	c.mergesPlugins = c.Version() >= 3
	if program := node.FindProgram("containerd"); !c.mergesPlugins && program != "" && c.dependsOnRelease() {
		version, err := command.Run(ctx, askTimeout, []string{program, "--version"})
		c.mergesPlugins = err == nil && !firstRelease.MatchString(version)
	}
	return c, nil
}

// CheckCRILoaded finds settings with which containerd runs on, but without serving kubelet.
func CheckCRILoaded(ctx context.Context, node host.View) error {
	ctr := node.FindProgram("ctr")
	if ctr == "" {
		return nil
	}
	listing, err := command.Run(ctx, askTimeout, []string{ctr, "plugins", "ls", "--detailed", "id==cri"})
	if failure := pluginFailure.FindStringSubmatch(listing); failure != nil {
		err = errors.New(strings.TrimSpace(failure[1]))
	}
	if err != nil {
		return fmt.Errorf("containerd's CRI plugin did not load: %w", err)
	}
	return nil
}
