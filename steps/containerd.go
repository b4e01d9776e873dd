package steps

import (
	"context"
	"strings"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/containerd"
	"azure-node-agent/steps/internal/kubelet"
)

const containerdService = "containerd"

func containerdStep() step {
	return step{
		name:    stepContainerd,
		summary: "Run containerd, with a cgroup driver that kubelet agrees with",
		needs:   []string{stepKernel},
		before:  []string{stepKubeletConfig, stepKubelet},
		plan:    planContainerd,
		kubelet: tellKubeletOfContainerd,
	}
}

// otherRuntime names kubelet's runtime, unless that is containerd.
func (in *inputs) otherRuntime() string {
	if kubelet.UsesDockershim(in.Config.Kubelet.Flags) {
		return "Docker"
	}
	endpoint, _ := kubelet.Stated(in.Config, "container-runtime-endpoint", "containerRuntimeEndpoint")
	if strings.HasSuffix(endpoint, "/run/containerd/containerd.sock") || strings.HasSuffix(endpoint, "/pipe/containerd-containerd") {
		return ""
	}
	return endpoint
}

func planContainerd(ctx context.Context, in *inputs) (resource.Plan, error) {
	if other := in.otherRuntime(); other != "" {
		plan := resource.Skip("kubelet uses %s", other)
		if in.changesContainerd() {
			plan.Warn("the config's containerd section has no effect, because kubelet uses %s", other)
		}
		return plan, nil
	}
	setup, err := in.containerdSetup(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	if file := setup.config.DisablesCRI(); file != "" {
		return resource.Plan{}, fault.New(fault.Runtime, "containerd's CRI plugin, which kubelet talks to, is disabled").
			Fix("take it out of disabled_plugins in %s, or set containerd.config.disabled_plugins to []", file)
	}
	plan := resource.Want(setup.resources...)
	plan.Add(resource.Service{Name: containerdService})
	if setup.merged {
		plan.Add(resource.Check{Name: "the CRI plugin loads", Run: in.checkCRILoaded})
	}
	driver, file := setup.cgroupDriver(in)
	if driver == "" {
		return plan, nil
	}
	if stated, at := kubelet.Stated(in.Config, "cgroup-driver", "cgroupDriver"); stated != "" && stated != driver {
		return resource.Plan{}, fault.New(fault.Runtime, "kubelet's cgroup driver is %s but containerd's is %s, so pods would keep restarting", stated, driver).
			Fix("set SystemdCgroup = %t in %s, set containerd.cgroupDriver to %s, or remove %s in %s", stated == containerd.Systemd, file, stated, at, in.Config.Where(at))
	}
	plan.Reason = "cgroup driver " + driver
	return plan, nil
}

func tellKubeletOfContainerd(ctx context.Context, in *inputs, told *kubeletSetup) error {
	if in.otherRuntime() != "" {
		return nil
	}
	setup, err := in.containerdSetup(ctx)
	if err != nil {
		return err
	}
	told.CgroupDriver, _ = setup.cgroupDriver(in)
	told.needs = append(told.needs, containerdService)
	return nil
}
