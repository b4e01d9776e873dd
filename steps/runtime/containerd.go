package runtime

import (
	"context"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/runtime/containerd"
	"azure-node-agent/steps/step"
)

func (s *Steps) Containerd() step.Step {
	return step.Step{
		Name:    step.Containerd,
		Summary: "Run containerd, with a cgroup driver that kubelet agrees with",
		Needs:   []string{step.Kernel},
		Before:  []string{step.KubeletConfig, step.Kubelet},
		Plan:    s.planContainerd,
		Kubelet: s.tellKubeletOfContainerd,
	}
}

func (s *Steps) planContainerd(ctx context.Context) (resource.Plan, error) {
	if other := s.OtherRuntime(); other != "" {
		plan := resource.Skip("kubelet uses %s", other)
		if s.changesContainerd() {
			plan.Warn("the config's containerd section has no effect, because kubelet uses %s", other)
		}
		return plan, nil
	}
	setup, err := s.containerdSetup(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	if file := setup.config.DisablesCRI(); file != "" {
		return resource.Plan{}, fault.New(fault.Runtime, "containerd's CRI plugin, which kubelet talks to, is disabled").
			Fix("take it out of disabled_plugins in %s, or set containerd.config.disabled_plugins to []", file)
	}
	plan := resource.Want(setup.resources...)
	plan.Add(resource.Service{Name: step.ContainerdService})
	if setup.merged {
		plan.Add(resource.Check{Name: "the CRI plugin loads", Run: s.checkCRILoaded})
	}
	driver, file := s.cgroupDriver(setup)
	if driver == "" {
		return plan, nil
	}
	if stated, at := s.KubeletSetting("cgroup-driver", "cgroupDriver"); stated != "" && stated != driver {
		return resource.Plan{}, fault.New(fault.Runtime,
			"kubelet's cgroup driver is %s but containerd's is %s, so pods would keep restarting", stated, driver).
			Fix("set SystemdCgroup = %t in %s, set containerd.cgroupDriver to %s, or remove %s in %s",
				stated == containerd.Systemd, file, stated, at, s.Config.Where(at))
	}
	plan.Reason = "cgroup driver " + driver
	return plan, nil
}

func (s *Steps) tellKubeletOfContainerd(ctx context.Context, told *facts.KubeletSetup) error {
	if s.OtherRuntime() != "" {
		return nil
	}
	setup, err := s.containerdSetup(ctx)
	if err != nil {
		return err
	}
	told.CgroupDriver, _ = s.cgroupDriver(setup)
	told.Needs = append(told.Needs, step.ContainerdService)
	return nil
}
