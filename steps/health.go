package steps

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strings"

	"azure-node-agent/agent/host"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/kubeletconfig"
	"azure-node-agent/steps/internal/kubeletwait"
	"azure-node-agent/steps/runtime/cri"
	"azure-node-agent/steps/step"
)

// CheckLocalHealth asks kubelet and its runtime whether they work. It goes by kubelet's own files, and asks
// nothing beyond this machine.
func CheckLocalHealth(ctx context.Context, node host.View) error {
	// With a damaged file, the kubelet that is running may still be fine.
	installed, _ := facts.Installed(node)
	if healthz := kubeletconfig.HealthzURL(installed.Config); healthz == "" {
		if err := checkNotStopped(ctx, node, step.KubeletService); err != nil {
			return err
		}
	} else if err := kubeletwait.CheckHealth(ctx, healthz); err != nil {
		return fmt.Errorf("kubelet is not healthy: %w", err)
	}

	endpoint, _ := installed.KubeletSetting("container-runtime-endpoint", "containerRuntimeEndpoint")
	switch {
	case installed.UsesDocker():
		return checkNotStopped(ctx, node, "docker")
	case installed.IsWindows():
		return checkNotStopped(ctx, node, step.ContainerdService)
	}
	socket := strings.TrimPrefix(cmp.Or(endpoint, node.Paths.ContainerdEndpoint), "unix://")
	runtime := cri.Client{Dial: func(ctx context.Context) (net.Conn, error) { return node.Dial(ctx, "unix", socket) }}
	if _, err := runtime.Config(ctx); err != nil {
		return fmt.Errorf("the container runtime does not answer: %w", err)
	}
	return nil
}

// checkNotStopped takes a service manager that does not answer for no fault of the service.
func checkNotStopped(ctx context.Context, node host.View, service string) error {
	if status, err := node.Services.Status(ctx, service); err == nil && status.Exists && !status.Running {
		return fmt.Errorf("%s is not running", service)
	}
	return nil
}
