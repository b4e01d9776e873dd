package system

import (
	"cmp"
	"context"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/command"
	"azure-node-agent/steps/step"
)

func (s *Steps) GPU() step.Step {
	// A driver that was just upgraded works only after the reboot.
	return step.BeforeKubelet("gpu", "Load and check the image's NVIDIA driver",
		s.planGPU, step.Files, step.Reboot).LinuxOnly()
}

func (s *Steps) planGPU(_ context.Context) (resource.Plan, error) {
	if !s.Config.Host.GPU {
		return resource.Skip("host.gpu is not set"), nil
	}
	modules := []string{"nvidia", "nvidia_uvm"}
	plan := resource.Want(
		step.SettingsFile("/etc/modprobe.d/azure-node-agent-nouveau.conf", "blacklist nouveau", "options nouveau modeset=0"),
		step.SettingsFile("/etc/modules-load.d/azure-node-agent-nvidia.conf", modules...),
	)
	if s.Host.Exists("/sys/module/nouveau") {
		plan.Add(gpuAction("unload nouveau", "modprobe", "--remove", "nouveau"))
	}
	for _, module := range modules {
		if !s.Host.Exists("/sys/module/" + module) {
			plan.Add(gpuAction("load "+module, "modprobe", module))
		}
	}
	for _, unit := range s.installedUnits("nvidia-modprobe.service") {
		plan.Add(resource.Service{Name: unit, Code: fault.GPUDriver})
	}
	plan.Add(resource.Check{Name: "nvidia-smi finds a GPU", Run: func(ctx context.Context) error {
		program := cmp.Or(s.Host.FindProgram("nvidia-smi", "/usr/local/nvidia/bin/"), "nvidia-smi")
		_, err := command.Run(ctx, 3*toolTimeout, []string{program})
		return gpuFault("nvidia-smi ", err)
	}})
	return plan, nil
}

// gpuAction stands in for a KernelModule, whose failure would have another exit code and advice.
func gpuAction(name, tool string, args ...string) resource.Action {
	return resource.Action{Name: name, Run: func(ctx context.Context) error {
		return gpuFault("cannot "+name+": ", host.RunTool(ctx, tool, args...))
	}}
}

func gpuFault(prefix string, err error) error {
	if err == nil {
		return nil
	}
	return fault.New(fault.GPUDriver, "%s%w", prefix, err).
		Fix("use a GPU size and an image with NVIDIA's driver for its kernel, " +
			"or turn host.gpu off if an operator installs the driver")
}
