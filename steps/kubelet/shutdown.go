package kubelet

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"syscall"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/step"
)

const stepGracefulShutdown = "graceful-shutdown"

// GracefulShutdown raises logind's limit before kubelet starts. Kubelet would do that itself, but later,
// on its way to Ready, and in a file that unattended-upgrades overrides.
func (s *Steps) GracefulShutdown() step.Step {
	return step.BeforeKubelet(stepGracefulShutdown, "Let kubelet hold a shutdown back while its pods end",
		s.planGracefulShutdown, step.Certificates).LinuxOnly()
}

func (s *Steps) planGracefulShutdown(ctx context.Context) (plan resource.Plan, _ error) {
	if s.Config.Kubelet.Unmanaged {
		return resource.Skip("kubelet.unmanaged is set"), nil
	}
	settings, err := s.KubeletSettings(ctx)
	period := settings.ShutdownPeriod
	if err != nil || period == 0 {
		return resource.Skip("kubelet has no shutdownGracePeriod"), err
	}
	if !s.Host.HasUnit(logindService + ".service") {
		return resource.Skip("the image has no %s, so a shutdown does not wait for pods", logindService), nil
	}
	switch limit := imagesDelayLimit(s.Host.Files); {
	case limit.longest >= period:
		plan.Reason = fmt.Sprintf("logind allows kubelet's %s already", period)
	case limit.overridesAgent():
		plan.Warn("a shutdown does not wait %s for pods, since %s sets %s to %s: raise it there",
			period, limit.file, delaySetting, limit.longest)
	default:
		plan.Add(step.SettingsFile(logindDropIn, "[Login]",
			fmt.Sprintf("%s=%.0f", delaySetting, math.Ceil(period.Seconds()))))
	}
	return plan, nil
}

// Refreshers has logind read its settings again whenever the agent's drop-in comes, changes or goes.
func Refreshers(node host.View) map[string]resource.Action {
	reload := func(ctx context.Context) error {
		// One that starts later reads them then.
		status, err := node.Services.Status(ctx, logindService)
		if err == nil && status.Running && status.PID > 0 {
			err = hangUp(status.PID)
		}
		if err != nil {
			return fault.New(fault.ServiceStart, "cannot reload %s: %w", logindService, err)
		}
		return nil
	}
	return map[string]resource.Action{stepGracefulShutdown: {Name: "reload " + logindService, Run: reload}}
}

// hangUp sends SIGHUP, because logind's unit cannot be reloaded in older systemds.
func hangUp(pid int) error {
	process, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	defer func() { _ = process.Release() }()
	if err := process.Signal(syscall.SIGHUP); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}
