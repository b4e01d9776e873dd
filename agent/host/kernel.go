package host

import (
	"context"
	"os"
	"strings"
)

// LinuxKernel is the running Linux kernel.
type LinuxKernel struct{}

// Sysctl implements Kernel.
func (LinuxKernel) Sysctl(key string) (string, error) {
	value, err := os.ReadFile(sysctlPath(key))
	return string(value), err
}

// SetSysctl implements Kernel.
func (LinuxKernel) SetSysctl(key, value string) error {
	if _, err := os.Stat(sysctlPath(key)); err != nil {
		return err
	}
	return os.WriteFile(sysctlPath(key), []byte(value), 0o644)
}

// sysctlPath follows sysctl.d: if the first separator is a dot, dots and slashes trade places.
func sysctlPath(key string) string {
	if first := strings.IndexAny(key, "./"); first >= 0 && key[first] == '.' {
		key = strings.NewReplacer(".", "/", "/", ".").Replace(key)
	}
	return "/proc/sys/" + key
}

// HasModule implements Kernel.
func (LinuxKernel) HasModule(name string) bool {
	name = strings.ReplaceAll(name, "-", "_")
	if _, err := os.Stat("/sys/module/" + name); err == nil {
		return true
	}
	// A built-in module with no parameters has no folder in /sys/module.
	if name == "br_netfilter" {
		_, err := os.Stat("/proc/sys/net/bridge")
		return err == nil
	}
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	builtIn, _ := os.ReadFile("/lib/modules/" + strings.TrimSpace(string(release)) + "/modules.builtin")
	return strings.Contains(strings.ReplaceAll(string(builtIn), "-", "_"), "/"+name+".ko")
}

// LoadModule implements Kernel. Only modprobe knows the image's aliases, options and blacklists.
func (LinuxKernel) LoadModule(ctx context.Context, name string) error {
	return RunTool(ctx, "modprobe", "--", name)
}
