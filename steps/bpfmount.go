package steps

import (
	"bytes"
	"context"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
)

func bpfMountStep() step {
	return step{
		name:    "bpf-mount",
		summary: "Mount the BPF file system for Cilium",
		needs:   []string{stepFiles},
		before:  []string{stepKubelet},
		plan:    onLinux(planBPFMount),
	}
}

// planBPFMount uses a service, because systemd 238 and later refuse a mount unit for this path.
func planBPFMount(_ context.Context, in *inputs) (resource.Plan, error) {
	if network := in.Config.Network; network.Plugin != config.PluginCilium && network.Policy != config.PolicyCilium {
		return resource.Skip("the pod network is not Cilium"), nil
	}
	const service = "azure-node-agent-bpf"
	unit := settingsFile(host.UnitDir+"/"+service+".service",
		"[Unit]", "Description=Mount the BPF file system", "Before=kubelet.service", "",
		"[Service]", "Type=oneshot", "RemainAfterExit=yes",
		`ExecStart=/bin/sh -c "mountpoint -q /sys/fs/bpf || mount -t bpf bpffs /sys/fs/bpf"`, "",
		"[Install]", "WantedBy=multi-user.target")
	if mounts, _ := in.Host.Files.ReadFile("/proc/mounts"); bytes.Contains(mounts, []byte(" /sys/fs/bpf bpf ")) && !in.Host.Exists(unit.Path) {
		return resource.Skip("the image mounts /sys/fs/bpf itself"), nil
	}
	return resource.Want(unit, resource.Service{Name: service}), nil
}
