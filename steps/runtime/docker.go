package runtime

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/plaintext"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/step"
)

const dockerConfig = "/etc/docker/daemon.json"

func (s *Steps) Docker() step.Step {
	return step.Step{
		Name:    step.Docker,
		Summary: "Run Docker for a kubelet that still uses it",
		Needs:   []string{step.Kernel},
		Before:  []string{step.KubeletConfig, step.Kubelet},
		Only:    step.OnLinux,
		Plan:    s.planDocker,
		Kubelet: s.tellKubeletOfDocker,
	}
}

func (s *Steps) planDocker(_ context.Context) (resource.Plan, error) {
	if !s.UsesDocker() {
		plan := resource.Skip("kubelet does not use Docker")
		if s.Config.Network.RemoveDockerBridge && s.Host.Exists("/sys/class/net/docker0") {
			plan.Add(step.ToolAction("delete docker0", "ip", "link", "delete", "docker0"))
		}
		return plan, nil
	}
	driver, err := s.dockerCgroupDriver()
	if err != nil {
		return resource.Plan{}, err
	}
	if stated, at := s.KubeletSetting("cgroup-driver", "cgroupDriver"); stated != "" && driver != "" && stated != driver {
		return resource.Plan{}, fault.New(fault.Runtime, "kubelet's cgroup driver is %s but Docker's is %s", stated, driver).
			Fix("set native.cgroupdriver=%s in %s, or remove %s in %s", stated, dockerConfig, at, s.Config.Where(at))
	}
	plan := resource.Want(resource.Service{Name: step.DockerService, Code: fault.DockerStart})
	if admin := s.Config.Host.AdminUser; admin != "" {
		plan.Add(resource.User{Name: admin, Groups: []string{"docker"}})
	}
	return plan, nil
}

func (s *Steps) tellKubeletOfDocker(_ context.Context, setup *facts.KubeletSetup) (err error) {
	if !s.UsesDocker() {
		return nil
	}
	setup.Needs = append(setup.Needs, step.DockerService)
	setup.CgroupDriver, err = s.dockerCgroupDriver()
	if err == nil && setup.CgroupDriver == "" && s.Host.Exists("/sys/fs/cgroup/cgroup.controllers") {
		// Docker's own default under cgroup v2.
		setup.CgroupDriver = "systemd"
	}
	return err
}

// dockerCgroupDriver is empty unless daemon.json states one.
func (s *Steps) dockerCgroupDriver() (string, error) {
	content, err := s.Host.ReadIfPresent(dockerConfig)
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
		return "", fault.New(fault.DockerStart, "cannot read %s: %w", dockerConfig, err).
			Fix("correct the file; Docker will not start with it")
	}
	for _, option := range slices.Backward(daemon.ExecOpts) {
		if driver, ok := strings.CutPrefix(option, "native.cgroupdriver="); ok {
			return driver, nil
		}
	}
	return "", nil
}
