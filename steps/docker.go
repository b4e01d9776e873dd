package steps

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/plaintext"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/kubelet"
)

const (
	stepDocker    = "docker"
	dockerService = "docker"
	dockerConfig  = "/etc/docker/daemon.json"
)

func dockerStep() step {
	return step{
		name:    stepDocker,
		summary: "Run Docker for a kubelet that still uses it",
		needs:   []string{stepKernel},
		before:  []string{stepKubeletConfig, stepKubelet},
		plan:    onLinux(planDocker),
		kubelet: tellKubeletOfDocker,
	}
}

// usesDocker is true with kubelet's built-in shim, and with cri-dockerd.
func (in *inputs) usesDocker() bool {
	return kubelet.UsesDockershim(in.Config.Kubelet.Flags) || strings.HasSuffix(in.otherRuntime(), "/cri-dockerd.sock")
}

func planDocker(_ context.Context, in *inputs) (resource.Plan, error) {
	if !in.usesDocker() {
		plan := resource.Skip("kubelet does not use Docker")
		if in.Config.Network.RemoveDockerBridge && in.Host.Exists("/sys/class/net/docker0") {
			plan.Add(toolAction("delete docker0", "ip", "link", "delete", "docker0"))
		}
		return plan, nil
	}
	driver, err := in.dockerCgroupDriver()
	if err != nil {
		return resource.Plan{}, err
	}
	if stated, at := kubelet.Stated(in.Config, "cgroup-driver", "cgroupDriver"); stated != "" && driver != "" && stated != driver {
		return resource.Plan{}, fault.New(fault.Runtime, "kubelet's cgroup driver is %s but Docker's is %s", stated, driver).
			Fix("set native.cgroupdriver=%s in %s, or remove %s in %s", stated, dockerConfig, at, in.Config.Where(at))
	}
	plan := resource.Want(resource.Service{Name: dockerService, Code: fault.DockerStart})
	if admin := in.Config.Host.AdminUser; admin != "" {
		plan.Add(resource.User{Name: admin, Groups: []string{"docker"}})
	}
	return plan, nil
}

func tellKubeletOfDocker(_ context.Context, in *inputs, setup *kubeletSetup) (err error) {
	if !in.usesDocker() {
		return nil
	}
	setup.needs = append(setup.needs, dockerService)
	setup.CgroupDriver, err = in.dockerCgroupDriver()
	if err == nil && setup.CgroupDriver == "" && in.Host.Exists("/sys/fs/cgroup/cgroup.controllers") {
		// Docker's own default under cgroup v2.
		setup.CgroupDriver = "systemd"
	}
	return err
}

// dockerCgroupDriver is empty unless daemon.json states one.
func (in *inputs) dockerCgroupDriver() (string, error) {
	if !in.Host.Exists(dockerConfig) {
		return "", nil
	}
	content, err := in.Host.Files.ReadFile(dockerConfig)
	if err == nil {
		content, err = plaintext.Decode(content)
	}
	var daemon struct {
		ExecOpts []string `json:"exec-opts"`
	}
	if err == nil && strings.TrimSpace(string(content)) != "" {
		err = json.Unmarshal(content, &daemon)
	}
	if err != nil {
		return "", fault.New(fault.DockerStart, "cannot read %s: %w", dockerConfig, err).Fix("correct the file; Docker will not start with it")
	}
	for _, option := range slices.Backward(daemon.ExecOpts) {
		if driver, ok := strings.CutPrefix(option, "native.cgroupdriver="); ok {
			return driver, nil
		}
	}
	return "", nil
}
