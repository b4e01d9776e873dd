package steps

import (
	"cmp"
	"context"

	"azure-node-agent/agent/resource"
)

const journaldService = "systemd-journald"

func journaldStep() step {
	return step{
		name:    "journald",
		summary: "Keep the journal across reboots, within a size limit",
		needs:   []string{stepFiles},
		// Restarting journald would take a core from kubelet's start.
		after: []string{stepKubelet},
		plan:  onLinux(planJournald),
	}
}

func planJournald(_ context.Context, in *inputs) (resource.Plan, error) {
	journal := in.Config.Host.Journal
	if journal.Unmanaged {
		return resource.Skip("host.journal.unmanaged is set"), nil
	}
	limit := cmp.Or(journal.MaxUse, "1G")
	lines := []string{"[Journal]", "Storage=persistent", "SystemMaxUse=" + limit, "RuntimeMaxUse=" + limit}
	if journal.ForwardToSyslog {
		lines = append(lines, "ForwardToSyslog=yes")
	}
	dropIn := settingsFile("/etc/systemd/journald.conf.d/60-azure-node-agent.conf", lines...)
	dropIn.Restarts = []string{journaldService}
	plan := resource.Want(dropIn, resource.Service{Name: journaldService, State: resource.Refreshed})
	plan.Reason = "at most " + limit
	return plan, nil
}
