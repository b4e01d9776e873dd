package runtime

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"azure-node-agent/agent/config"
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
		Effects: s.containerdEffects(),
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
	if err := requireCRI(setup.Config); err != nil {
		return resource.Plan{}, err
	}
	plan := resource.Want(setup.resources...)
	plan.Add(resource.Service{Name: step.ContainerdService})
	if setup.flaw != "" {
		plan.Warn("%s", setup.flaw)
	}
	if setup.Content != nil || setup.flaw != "" {
		// Not left to the effects: kubelet would fail first, and with a cause that says less.
		plan.Add(resource.Check{Name: "the CRI plugin loads", Run: s.checkCRILoaded})
	}
	driver := setup.Driver
	if driver.Name == "" {
		return plan, nil
	}
	if stated, at := s.KubeletSetting("cgroup-driver", "cgroupDriver"); stated != "" && stated != driver.Name {
		cause := fmt.Errorf("kubelet's cgroup driver is %s but containerd's is %s, so pods would keep restarting",
			stated, driver.Name)
		return resource.Plan{}, fault.New(fault.Runtime, "%w", withFlaw(cause, setup.flaw)).
			Fix("set SystemdCgroup = %t in %s, set containerd.cgroupDriver to %s, or remove %s in %s",
				stated == containerd.Systemd, driver.File, stated, at, s.Config.Where(at))
	}
	plan.Reason = "cgroup driver " + driver.Name
	return plan, nil
}

func requireCRI(config containerd.Config) error {
	if file := config.DisablesCRI(); file != "" {
		return fault.New(fault.Runtime, "containerd's CRI plugin, which kubelet talks to, is disabled").
			Fix("take it out of disabled_plugins in %s, or set containerd.config.disabled_plugins to []", file)
	}
	return nil
}

func (s *Steps) tellKubeletOfContainerd(ctx context.Context, told *facts.KubeletSetup) error {
	if s.OtherRuntime() != "" {
		return nil
	}
	setup, err := s.containerdSetup(ctx)
	if err != nil {
		return err
	}
	told.CgroupDriver = setup.Driver.Name
	told.Needs = append(told.Needs, step.ContainerdService)
	return nil
}

// defaultDriver is for an image that chooses none: systemd, unless the node has pods, which would not survive a change.
func (s *Steps) defaultDriver() string {
	hasCgroup := func(name string) bool {
		return s.Host.Exists("/sys/fs/cgroup/"+name) || s.Host.Exists("/sys/fs/cgroup/memory/"+name)
	}
	installed, _ := facts.Installed(s.Host)
	pods, err := s.podFolders(installed)
	switch {
	case err == nil && s.Host.Wrote(s.Paths.KubeletConfig):
		// Another's file may be wrong, since kubelet takes containerd 2's word over it.
		return KubeletDriver(installed)
	case hasCgroup("kubepods.slice"):
		return containerd.Systemd
	case hasCgroup("kubepods") || len(pods) > 0:
		return containerd.Cgroupfs
	}
	stated, _ := s.KubeletSetting("cgroup-driver", "cgroupDriver")
	switch isConfig := func(file config.File) bool { return file.Path == s.ContainerdPath() }; {
	case slices.ContainsFunc(s.Config.Files, isConfig):
		// The operator's own file is not merged for a default's sake.
		return containerd.Cgroupfs
	case s.Config.Kubelet.Unmanaged:
		// The agent could not have kubelet follow.
		return cmp.Or(stated, KubeletDriver(installed))
	}
	return cmp.Or(stated, containerd.Systemd)
}

func (s *Steps) podFolders(installed facts.Given) ([]string, error) {
	root, _ := s.KubeletSetting("root-dir", "")
	return s.Host.Files.ReadDir(cmp.Or(installed.Config.Kubelet.Flags["--root-dir"], root, "/var/lib/kubelet") + "/pods")
}

// KubeletDriver is the cgroup driver in kubelet's own files.
func KubeletDriver(installed facts.Given) string {
	driver, _ := installed.KubeletSetting("cgroup-driver", "cgroupDriver")
	return cmp.Or(driver, containerd.Cgroupfs)
}
