package system

import (
	"context"
	"errors"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/step"
)

const auditdService = "auditd"

func (s *Steps) Auditd() step.Step {
	return step.BeforeKubelet("auditd", "Run auditd, or turn it off", s.planAuditd, step.Files).LinuxOnly()
}

func (s *Steps) planAuditd(ctx context.Context) (resource.Plan, error) {
	switch wanted := s.Config.Host.Auditd; {
	case wanted == nil:
		return resource.Skip("host.auditd is not set"), nil
	case *wanted:
		// A node that must be audited fails if it cannot be.
		return runUnits([]string{auditdService}, ""), nil
	case len(s.installedUnits(auditdService+".service")) == 0:
		return resource.Skip("the image has no auditd"), nil
	}
	// Its unit sets RefuseManualStop, so a stop request would fail.
	if status, err := s.Host.Services.Status(ctx, auditdService); err == nil && status.Running {
		return resource.Want(resource.Action{Name: "stop auditd", Run: s.stopAuditd}), nil
	}
	return resource.Want(resource.Service{Name: auditdService, State: resource.Disabled}), nil
}

func (s *Steps) stopAuditd(ctx context.Context) error {
	if err := host.RunTool(ctx, "systemctl", "disable", "--no-reload", auditdService); err != nil {
		return err
	}
	if err := host.RunTool(ctx, "systemctl", "kill", "--kill-who=main", auditdService); err != nil {
		return err
	}
	return step.KeepTrying(ctx, s.Log, "auditd to stop", toolTimeout, func(ctx context.Context) error {
		status, err := s.Host.Services.Status(ctx, auditdService)
		if status.Running {
			return errors.New("auditd is still running")
		}
		return err
	})
}
