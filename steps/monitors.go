package steps

import (
	"context"
	"slices"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
)

const stepMonitors = "monitors"

func monitorsStep() step {
	return step{
		name:    stepMonitors,
		summary: "Run the image's health monitors",
		// A monitor restarts whatever it finds unhealthy, so it must not see kubelet before its start.
		needs: []string{stepKubelet},
		plan:  onLinux(planMonitors),
	}
}

func planMonitors(_ context.Context, in *inputs) (resource.Plan, error) {
	if !in.Config.Host.Monitors {
		return resource.Skip("host.monitors is not set"), nil
	}
	watched := []string{"docker", "containerd", "kubelet"}
	if in.isControlPlane() {
		watched = append(watched, "apiserver", "etcd")
	}
	var units []string
	for _, name := range watched {
		// A timer, where there is one, starts the service after a delay of its own.
		installed := in.installedUnits(name+"-monitor.timer", name+"-monitor.service")
		units = append(units, installed[:min(1, len(installed))]...)
	}
	plan := runUnits(units)
	if len(units) == 0 {
		plan = resource.Skip("the image has no monitor units")
	}
	if slices.Contains(in.installedUnits("cron.service"), "cron") {
		dropIn := settingsFile(host.UnitDir+"/cron.service.d/90-azure-node-agent.conf", "[Service]", "Restart=always")
		dropIn.Restarts = []string{"cron"}
		plan.Add(dropIn, resource.Service{Name: "cron", State: resource.Refreshed})
	}
	return plan, nil
}
