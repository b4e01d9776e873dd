package system

import (
	"context"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/step"
)

func (s *Steps) Monitors() step.Step {
	return step.Step{
		Name:    step.Monitors,
		Summary: "Run the image's health monitors",
		// A monitor restarts whatever it finds unhealthy, so it must not see kubelet before its start.
		Needs: []string{step.Kubelet},
		Only:  step.OnLinux,
		Plan:  s.planMonitors,
	}
}

func (s *Steps) planMonitors(_ context.Context) (resource.Plan, error) {
	if !s.Config.Host.Monitors {
		return resource.Skip("host.monitors is not set"), nil
	}
	watched := []string{"docker", "containerd", "kubelet"}
	if s.IsControlPlane() {
		watched = append(watched, "apiserver", "etcd")
	}
	var units []string
	for _, name := range watched {
		// A timer, where there is one, starts the service after a delay of its own.
		installed := s.installedUnits(name+"-monitor.timer", name+"-monitor.service")
		units = append(units, installed[:min(1, len(installed))]...)
	}
	plan := runUnits(units, "the image has no monitor units")
	if len(s.installedUnits("cron.service")) > 0 {
		dropIn := step.SettingsFile(host.UnitDir+"/cron.service.d/90-azure-node-agent.conf", "[Service]", "Restart=always")
		dropIn.Restarts = []string{"cron"}
		plan.Add(dropIn, resource.Service{Name: "cron", State: resource.Refreshed})
	}
	return plan, nil
}
