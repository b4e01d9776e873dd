package system

import (
	"cmp"
	"context"

	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/step"
)

const journaldService = "systemd-journald"

func (s *Steps) Journald() step.Step {
	return step.Step{
		Name:    "journald",
		Summary: "Keep the journal across reboots, within a size limit",
		Needs:   []string{step.Files},
		// Restarting journald would take a core from kubelet's start.
		After: []string{step.Kubelet},
		Only:  step.OnLinux,
		Plan:  s.planJournald,
	}
}

func (s *Steps) planJournald(_ context.Context) (resource.Plan, error) {
	journal := s.Config.Host.Journal
	if journal.Unmanaged {
		return resource.Skip("host.journal.unmanaged is set"), nil
	}
	limit := cmp.Or(journal.MaxUse, "1G")
	lines := []string{"[Journal]", "Storage=persistent", "SystemMaxUse=" + limit, "RuntimeMaxUse=" + limit}
	if journal.ForwardToSyslog {
		lines = append(lines, "ForwardToSyslog=yes")
	}
	dropIn := step.SettingsFile("/etc/systemd/journald.conf.d/60-azure-node-agent.conf", lines...)
	dropIn.Restarts = []string{journaldService}
	plan := resource.Want(dropIn, resource.Service{Name: journaldService, State: resource.Refreshed})
	plan.Reason = "at most " + limit
	return plan, nil
}
