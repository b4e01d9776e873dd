package steps

import (
	"context"
	"strings"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
)

type planFunc = func(context.Context, *inputs) (resource.Plan, error)

// onLinux skips a step on other systems.
func onLinux(plan planFunc) planFunc {
	return func(ctx context.Context, in *inputs) (resource.Plan, error) {
		if in.Host.OS != host.Linux {
			return resource.Skip("only Linux nodes need it"), nil
		}
		return plan(ctx, in)
	}
}

// settingsFile is a file of the agent's own that anyone may read, in a format with # comments.
func settingsFile(path string, lines ...string) resource.File {
	return resource.File{Path: path, Content: []byte(host.Banner + strings.Join(lines, "\n") + "\n"), Mode: 0o644}
}
