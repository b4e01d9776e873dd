package kubelet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/kubeletconfig"
	"azure-node-agent/steps/step"
)

func (s *Steps) Reserve() step.Step {
	return step.Step{
		Name:     "reserve",
		Summary:  "Work out the CPU and memory to keep from pods",
		Needs:    []string{step.Preflight},
		Before:   []string{step.KubeletConfig},
		Only:     step.OnLinux,
		Plan:     s.planReserve,
		Validate: s.validateReserve,
		Kubelet:  s.tellKubeletOfReserve,
	}
}

func (s *Steps) planReserve(_ context.Context) (resource.Plan, error) {
	if s.Config.Kubelet.Reserve == (config.Reserve{}) {
		return resource.Skip("kubelet.reserve is not set"), nil
	}
	reserved, err := s.reserved()
	if len(reserved) == 0 {
		return resource.Skip("this folder has no /proc to tell the VM's size"), err
	}
	var amounts []string
	for _, name := range slices.Sorted(maps.Keys(reserved)) {
		amounts = append(amounts, fmt.Sprint(name, "=", reserved[name]))
	}
	return resource.Plan{Reason: strings.Join(amounts, ", ")}, nil
}

func (s *Steps) tellKubeletOfReserve(_ context.Context, setup *facts.KubeletSetup) error {
	reserved, err := s.reserved()
	if len(reserved) > 0 {
		setup.ExtraConfig["kubeReserved"] = reserved
	}
	return err
}

var (
	processorLine = regexp.MustCompile(`(?m)^processor\s*:`)
	memTotalLine  = regexp.MustCompile(`(?m)^MemTotal:\s*(\d+) kB`)
)

// reserved asks the kernel, as kubelet does, so a size that Azure adds later needs no table.
func (s *Steps) reserved() (map[string]any, error) {
	wanted := s.Config.Kubelet.Reserve
	_, err := s.Host.Find("/proc/cpuinfo")
	if wanted == (config.Reserve{}) || errors.Is(err, host.ErrUnavailable) {
		return nil, nil
	}
	cpuInfo, _ := s.Host.Files.ReadFile("/proc/cpuinfo")
	memInfo, _ := s.Host.Files.ReadFile("/proc/meminfo")
	cpus, total := len(processorLine.FindAll(cpuInfo, -1)), memTotalLine.FindSubmatch(memInfo)
	if cpus == 0 || total == nil {
		return nil, errors.New("cannot tell the VM's size from /proc/cpuinfo and /proc/meminfo")
	}
	reserved := map[string]any{}
	if wanted.CPU {
		reserved["cpu"] = fmt.Sprintf("%dm", reservedMillicores(cpus))
	}
	if wanted.Memory {
		kibibytes, _ := strconv.ParseInt(string(total[1]), 10, 64)
		stated, _ := s.KubeletSetting("max-pods", "maxPods")
		maxPods, _ := strconv.Atoi(stated)
		reserved["memory"] = fmt.Sprintf("%dMi", reservedMebibytes(int(kibibytes>>10), maxPods))
	}
	return reserved, nil
}

// reservedMillicores gives AKS's figures: 60, 100, 140 and 180 for 1, 2, 4 and 8 CPUs.
func reservedMillicores(cpus int) int {
	return min(20+40*cpus, 60+20*cpus, 100+10*cpus)
}

// reservedMebibytes follows AKS too. The cap is rounded, because the kernel's total wavers from
// boot to boot and a new figure restarts kubelet.
func reservedMebibytes(total, maxPods int) int {
	if maxPods <= 0 {
		maxPods = 110
	}
	return min(20*maxPods+50, total/4/16*16)
}

func (s *Steps) validateReserve(found *step.Findings) {
	cfg, at := s.Config, config.Field{"kubelet", "reserve"}
	_, flag := kubeletconfig.Stated(cfg, "kube-reserved", "")
	switch {
	case cfg.Kubelet.Reserve == (config.Reserve{}):
	case cfg.Kubelet.Unmanaged:
		found.Warnf(at, "has no effect while kubelet.unmanaged is set")
	case flag != nil:
		found.Warnf(at, "has no effect while %s is set; move its values to kubelet.config.kubeReserved", flag)
	}
}
