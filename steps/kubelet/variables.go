package kubelet

import (
	"maps"
	"strings"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/step"
)

// imageVariables keeps for kubelet what else the image sets in the file of its flags, as kubeadm would.
// That may be a proxy's password, so it gets a private file.
func (s *Steps) imageVariables() []resource.Resource {
	if s.IsWindows() || s.Request.Kubeadm == nil && s.Takeover == nil {
		return nil
	}
	original := host.ServiceEnvironment(step.KubeletService)
	file := resource.File{Path: original + ".image", Mode: 0o600, Restarts: []string{step.KubeletService}}
	content, _ := s.Host.Files.ReadFile(original)
	variables := host.ParseEnvironmentFile(content)
	maps.DeleteFunc(variables, func(name, _ string) bool { return strings.HasPrefix(name, "KUBELET_") })
	switch {
	case !s.Host.DefinesService(step.KubeletService) && len(variables) > 0:
		file.Content = host.EnvironmentFile(variables)
	case s.Host.Wrote(file.Path):
		file.Keep = true
	default:
		return nil
	}
	dropIn := host.UnitDir + "/kubelet.service.d/20-azure-node-agent-image.conf"
	return []resource.Resource{file, step.SettingsFile(dropIn, "[Service]", "EnvironmentFile=-"+file.Path)}
}
