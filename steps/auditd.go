package steps

import (
	"context"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
)

const auditdService = "auditd"

func auditdStep() step {
	return step{
		name:    "auditd",
		summary: "Run auditd, or turn it off",
		needs:   []string{stepFiles},
		before:  []string{stepKubelet},
		plan:    onLinux(planAuditd),
	}
}

func planAuditd(ctx context.Context, in *inputs) (resource.Plan, error) {
	switch wanted := in.Config.Host.Auditd; {
	case wanted == nil:
		return resource.Skip("host.auditd is not set"), nil
	case *wanted:
		// A node that must be audited fails if it cannot be.
		return runUnits([]string{auditdService}), nil
	case len(in.installedUnits(auditdService+".service")) == 0:
		return resource.Skip("the image has no auditd"), nil
	}
	var plan resource.Plan
	if in.Host.Live() {
		// Its unit sets RefuseManualStop, so a stop request would fail.
		if status, err := in.Host.Services.Status(ctx, auditdService); err == nil && status.Running {
			plan.Add(resource.Action{Name: "stop auditd", Run: func(ctx context.Context) error { return stopAuditd(ctx, in) }})
			return plan, nil
		}
	}
	plan.Add(resource.Service{Name: auditdService, State: resource.Disabled})
	return plan, nil
}

func stopAuditd(ctx context.Context, in *inputs) error {
	if err := host.RunTool(ctx, "systemctl", "disable", "--no-reload", auditdService); err != nil {
		return err
	}
	if err := host.RunTool(ctx, "systemctl", "kill", "--kill-who=main", auditdService); err != nil {
		return err
	}
	return in.pollUntil(ctx, "auditd to stop", toolTimeout, func() bool {
		status, err := in.Host.Services.Status(ctx, auditdService)
		return err == nil && !status.Running
	})
}
