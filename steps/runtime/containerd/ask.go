package containerd

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"azure-node-agent/agent/secret"
)

const askTimeout = time.Minute

// ask returns what containerd makes of the files: one table, with its defaults and in its newest format.
// It gets them in memory, because they may hold a password and a dry run writes nothing.
func (c Config) ask(ctx context.Context) (table, error) {
	if c.program == "" {
		return c.estimate(), nil
	}
	var paths, realNames []string
	for i, f := range slices.Backward(c.files) {
		settings := without(f.settings, "imports")
		if i == 0 && paths != nil {
			settings["imports"] = paths
		}
		content, err := encode(settings)
		if err != nil {
			return nil, err
		}
		held, path, err := memoryFile(content)
		if err != nil {
			return nil, err
		}
		defer held.Close()
		paths, realNames = slices.Insert(paths, 0, path), append(realNames, path, f.path)
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var complaints bytes.Buffer
	dump := exec.CommandContext(ctx, c.program, "--config", paths[0], "config", "dump")
	// All of the output is needed, also on a machine that stalls just as containerd ends.
	dump.Stderr, dump.WaitDelay = &complaints, askTimeout
	output, err := dump.Output()
	if err != nil {
		// The lines before the last are warnings. The error is not wrapped: its status is not the agent's exit code.
		said := strings.TrimSpace(secret.Redact(complaints.String()))
		said = strings.NewReplacer(realNames...).Replace(said[strings.LastIndex(said, "\n")+1:])
		return nil, fmt.Errorf("%s (%s)", strings.TrimPrefix(said, "containerd: "), err.Error())
	}
	effective, err := parse("the output of containerd config dump", output)
	return without(raised(effective), "imports"), err
}
