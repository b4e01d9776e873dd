package steps

import (
	"context"
	"os/exec"
	"slices"
	"time"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
)

const toolTimeout = time.Minute

// findProgram also looks where a VM extension's bare PATH does not. It returns "" for none.
func findProgram(name string, dirs ...string) string {
	for _, dir := range slices.Concat([]string{"", "/usr/local/bin/", "/usr/bin/", "/opt/bin/"}, dirs) {
		if path, err := exec.LookPath(dir + name); err == nil {
			return path
		}
	}
	return ""
}

// toolAction runs one of the system's own tools whenever a step asks for it.
func toolAction(name, tool string, args ...string) resource.Action {
	return resource.Action{Name: name, Run: func(ctx context.Context) error { return host.RunTool(ctx, tool, args...) }}
}
