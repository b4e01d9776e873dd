package steps

import (
	"strings"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
)

// settingsFile is a file of the agent's own that anyone may read, in a format with # comments.
func settingsFile(path string, lines ...string) resource.File {
	return resource.File{Path: path, Content: []byte(host.Banner + strings.Join(lines, "\n") + "\n"), Mode: 0o644}
}

// installedUnits returns those of the units that the image or cloud-init brings and has not masked.
func (in *inputs) installedUnits(units ...string) (installed []string) {
	for _, unit := range units {
		if info, _ := in.Host.Files.Stat(host.UnitDir + "/" + unit); info.Link != "/dev/null" && in.Host.HasUnit(unit) {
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

func escapeSpecifiers(text string) string { return strings.ReplaceAll(text, "%", "%%") }
