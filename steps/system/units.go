package system

import (
	"strings"
	"time"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
)

const toolTimeout = time.Minute

// installedUnits returns those of the units that the image or cloud-init brings and has not masked.
func (s *Steps) installedUnits(units ...string) (installed []string) {
	for _, unit := range units {
		if info, _ := s.Host.Files.Stat(host.UnitDir + "/" + unit); info.Link != "/dev/null" && s.Host.HasUnit(unit) {
			installed = append(installed, strings.TrimSuffix(unit, ".service"))
		}
	}
	return installed
}

// runUnits is the plan that runs these services.
func runUnits(names []string) resource.Plan {
	plan := resource.Plan{Reason: strings.Join(names, ", ")}
	for _, name := range names {
		plan.Add(resource.Service{Name: name})
	}
	return plan
}
