package system

import (
	"bytes"
	"context"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/step"
)

func (s *Steps) BPFMount() step.Step {
	return step.BeforeKubelet("bpf-mount", "Mount the BPF file system for Cilium", s.planBPFMount, step.Files).LinuxOnly()
}

// planBPFMount uses a service, because systemd 238 and later refuse a mount unit for this path.
func (s *Steps) planBPFMount(_ context.Context) (resource.Plan, error) {
	if network := s.Config.Network; network.Plugin != config.PluginCilium && network.Policy != config.PolicyCilium {
		return resource.Skip("the pod network is not Cilium"), nil
	}
	const service = "azure-node-agent-bpf"
	unit := step.SettingsFile(host.UnitDir+"/"+service+".service",
		"[Unit]", "Description=Mount the BPF file system", "Before=kubelet.service", "",
		"[Service]", "Type=oneshot", "RemainAfterExit=yes",
		`ExecStart=/bin/sh -c "mountpoint -q /sys/fs/bpf || mount -t bpf bpffs /sys/fs/bpf"`, "",
		"[Install]", "WantedBy=multi-user.target")
	if mounts, _ := s.Host.Files.ReadFile("/proc/mounts"); bytes.Contains(mounts, []byte(" /sys/fs/bpf bpf ")) &&
		!s.Host.Exists(unit.Path) {
		return resource.Skip("the image mounts /sys/fs/bpf itself"), nil
	}
	return resource.Want(unit, resource.Service{Name: service}), nil
}
