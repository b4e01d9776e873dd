package system

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/kubeletconfig"
	"azure-node-agent/steps/step"
)

const (
	modulesFile = "/etc/modules-load.d/azure-node-agent.conf"
	// sysctlFile sorts after the 99-*.conf with which hardened images turn forwarding off.
	sysctlFile = "/etc/sysctl.d/999-azure-node-agent.conf"
)

func (s *Steps) Kernel() step.Step {
	return step.Step{
		Name:     step.Kernel,
		Summary:  "Load kernel modules and set sysctls, now and at boot",
		Needs:    []string{step.Files},
		Before:   []string{step.Kubelet},
		Only:     step.OnLinux,
		Plan:     s.planKernel,
		Effects:  []resource.Effect{{Name: "sysctl-files", Check: s.checkSysctlFiles, Advisory: true}},
		Validate: s.validateKernel,
	}
}

// planKernel puts modules first, as systemd does at boot: some sysctls exist only once theirs is loaded.
func (s *Steps) planKernel(_ context.Context) (resource.Plan, error) {
	sysctls := s.wantedSysctls()
	modules := wantedModules(s.Config, sysctls)
	plan := resource.Want(step.SettingsFile(modulesFile, modules...))
	for _, name := range modules {
		plan.Add(resource.KernelModule{Name: name})
	}
	var lines []string
	for _, sysctl := range sysctls {
		lines = append(lines, sysctl.Key+" = "+sysctl.Value)
	}
	plan.Add(step.SettingsFile(sysctlFile, lines...))
	for _, sysctl := range sysctls {
		plan.Add(sysctl)
	}
	plan.Reason = fmt.Sprintf("%s; %d sysctls", strings.Join(modules, ", "), len(sysctls))
	return plan, nil
}

func wantedModules(cfg *config.NodeConfig, sysctls []resource.Sysctl) []string {
	modules := []string{"overlay", "br_netfilter"}
	if slices.ContainsFunc(sysctls, func(s resource.Sysctl) bool { return strings.Contains(s.Key, ".nf_conntrack_") }) {
		modules = append(modules, "nf_conntrack")
	}
	if cfg.Network.DHCPv6 {
		modules = append(modules, "ip6_tables")
	}
	for _, name := range cfg.KernelModules {
		if name = strings.ReplaceAll(name, "-", "_"); !slices.Contains(modules, name) {
			modules = append(modules, name)
		}
	}
	return modules
}

// wantedSysctls has the user's last, because turning forwarding on resets other network settings.
func (s *Steps) wantedSysctls() []resource.Sysctl {
	cfg := s.Config
	sysctls := []resource.Sysctl{
		{Key: "net.ipv4.ip_forward", Value: "1"},
		{Key: "net.bridge.bridge-nf-call-iptables", Value: "1"},
		{Key: "net.bridge.bridge-nf-call-ip6tables", Value: "1"},
	}
	if s.UsesIPv6() {
		sysctls = append(sysctls, resource.Sysctl{Key: "net.ipv6.conf.all.forwarding", Value: "1"})
	}
	sysctls = append(sysctls, protectedSysctls(cfg)...)
	for _, key := range slices.Sorted(maps.Keys(cfg.Sysctls)) {
		stated := resource.Sysctl{Key: dottedSysctl(key), Value: strings.Join(strings.Fields(cfg.Sysctls[key]), " ")}
		if i := slices.IndexFunc(sysctls, func(s resource.Sysctl) bool { return s.Key == stated.Key }); i >= 0 {
			sysctls[i] = stated
		} else {
			sysctls = append(sysctls, stated)
		}
	}
	return sysctls
}

// protectedSysctls are what kubelet sets itself, or with protectKernelDefaults insists on finding.
func protectedSysctls(cfg *config.NodeConfig) []resource.Sysctl {
	stated, _ := kubeletconfig.Stated(cfg, "protect-kernel-defaults", "protectKernelDefaults")
	if on, _ := strconv.ParseBool(stated); !on {
		return nil
	}
	return []resource.Sysctl{
		{Key: "vm.overcommit_memory", Value: "1"},
		{Key: "vm.panic_on_oom", Value: "0"},
		{Key: "kernel.panic", Value: "10"},
		{Key: "kernel.panic_on_oops", Value: "1"},
		{Key: "kernel.keys.root_maxkeys", Value: "1000000"},
		{Key: "kernel.keys.root_maxbytes", Value: "25000000"},
	}
}

// dottedSysctl gives net/ipv4/conf/eth0.1/rp_filter its other spelling, net.ipv4.conf.eth0/1.rp_filter.
func dottedSysctl(key string) string {
	if first := strings.IndexAny(key, "./"); first >= 0 && key[first] == '/' {
		return strings.NewReplacer(".", "/", "/", ".").Replace(key)
	}
	return key
}

var (
	sysctlKey  = regexp.MustCompile(`^[a-z][a-z0-9_]*([./][\w-]+)+$`)
	moduleName = regexp.MustCompile(`^\w[\w-]*$`)
)

func (s *Steps) validateKernel(found *step.Findings) {
	cfg := s.Config
	for i, name := range cfg.KernelModules {
		if !moduleName.MatchString(name) {
			found.Errorf(config.Field{"kernelModules"}.Index(i),
				"must be a module's name, such as ip_vs; put its options in a file in /etc/modprobe.d")
		}
	}
	seen := map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(cfg.Sysctls)) {
		at, value := config.Field{"sysctls", key}, strings.TrimSpace(cfg.Sysctls[key])
		switch {
		case !sysctlKey.MatchString(key):
			found.Errorf(at, "is not a sysctl's name, such as net.core.somaxconn")
		case seen[dottedSysctl(key)]:
			found.Errorf(at, "is given twice, with dots and with slashes")
		case value == "" || strings.ContainsAny(value, "\n\r\x00"):
			found.Errorf(at, "must be a value on one line")
		case value == "true" || value == "false":
			found.Errorf(at, "must be 1 or 0: the kernel does not take %s", value)
		}
		seen[dottedSysctl(key)] = true
		for _, needed := range protectedSysctls(cfg) {
			if needed.Key == dottedSysctl(key) && needed.Value != value {
				found.Errorf(at, "must be %s, or kubelet will not start with protectKernelDefaults on", needed.Value)
			}
		}
	}
}
