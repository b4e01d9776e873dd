package steps

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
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
		return resource.Skip("kubelet uses %s", other), nil
	}
	setup, err := in.containerdSetup(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	if file := setup.config.DisablesCRI(); file != "" {
		return resource.Plan{}, fault.New(fault.Runtime, "containerd's CRI plugin, which kubelet talks to, is disabled").
			Fix("take it out of disabled_plugins in %s", file)
	}
	plan := resource.Want(resource.Service{Name: containerdService})
	driver, file := setup.cgroupDriver(in)
	if driver == "" {
		return plan, nil
	}
	if stated, at := kubelet.Stated(in.Config, "cgroup-driver", "cgroupDriver"); stated != "" && stated != driver {
		return resource.Plan{}, fault.New(fault.Runtime, "kubelet's cgroup driver is %s but containerd's is %s, so pods would keep restarting", stated, driver).
			Fix("set SystemdCgroup = %t in %s, or remove %s in %s", stated == containerd.Systemd, file, at, in.Config.Where(at))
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

// containerdSetup is the config that containerd has once the step is done.
type containerdSetup struct {
	config containerd.Config
	exists bool
}

// cgroupDriver is empty on Windows, and in a folder that has no containerd config to judge by.
func (s containerdSetup) cgroupDriver(in *inputs) (driver, decidedIn string) {
	if in.Host.OS != host.Linux || !s.exists && !in.Host.Live() {
		return "", ""
	}
	return s.config.CgroupDriver()
}

func (in *inputs) containerdSetup(ctx context.Context) (containerdSetup, error) {
	return fact(ctx, in, "containerd", func(context.Context) (setup containerdSetup, err error) {
		content, err := in.Host.Files.ReadFile(in.paths.ContainerdConfig)
		if setup.exists = err == nil; err == nil || errors.Is(err, fs.ErrNotExist) {
			setup.config, err = containerd.Load(in.Host.Files, in.paths.ContainerdConfig, content)
		}
		if err != nil {
			return setup, fault.New(fault.Runtime, "cannot read containerd's config: %w", err).Fix("correct the file in the image")
		}
		setup.config.MergesPlugins = setup.config.Version() >= 3
		return setup, nil
	})
}
