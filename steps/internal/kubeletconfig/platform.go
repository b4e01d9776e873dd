package kubeletconfig

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"azure-node-agent/agent/host"
)

// linuxSettings are named as config fields, and stand for their flags too.
var linuxSettings = strings.Fields(`allowedUnsafeSysctls cgroupDriver cgroupRoot cgroupsPerQOS
	defaultPodSysctls enforceNodeAllocatable failCgroupV1 kernelMemcgNotification
	kubeReservedCgroup kubeletCgroups memorySwap protectKernelDefaults runtimeCgroups seccompDefault
	singleProcessOOMKill systemCgroups systemReservedCgroup userNamespaces`)

func isLinuxSetting(name string) bool {
	return slices.ContainsFunc(linuxSettings, func(setting string) bool { return sameSetting(setting, name) })
}

// whyNotOnWindows returns "" for a flag or a config field that a Windows node can take.
func whyNotOnWindows(name string, value any) string {
	if text := fmt.Sprint(value); isLinuxSetting(name) && !isOff(text) || strings.HasPrefix(text, "unix://") {
		return "applies only to Linux: remove it from a Windows node's config"
	}
	return ""
}

// checkDrives only warns, because Cluster API's templates give such paths on purpose.
func (c *checker) checkDrives() {
	const warning = "has no drive, so Windows looks for it on C:"
	for _, name := range sortedKeys(c.flags) {
		if c.windows && isLinuxPath(c.flags[name]) {
			c.warnf(c.flagField(name), warning)
		}
	}
	for _, name := range sortedKeys(c.fields) {
		if c.windows && isLinuxPath(c.fields[name]) {
			c.warnf(configField.Child(name), warning)
		}
	}
}

// isOff is true for the values that switch a Linux feature off, which Windows configs do set.
func isOff(text string) bool {
	return slices.Contains([]string{"", "none", "[]", "[none]", "map[]"}, text) || isFalse(text)
}

// isLinuxPath leaves out //./pipe and //server/share, which Windows reads.
func isLinuxPath(value any) bool {
	switch value := value.(type) {
	case string:
		return strings.HasPrefix(value, "/") && !strings.HasPrefix(value, "//")
	case map[string]any:
		return slices.ContainsFunc(slices.Collect(maps.Values(value)), isLinuxPath)
	}
	return false
}

func layoutOf(windows bool) host.Layout {
	if windows {
		return host.LayoutOf(host.Windows)
	}
	return host.LayoutOf(host.Linux)
}

// samePath compares as the node's OS would, whichever OS the agent runs on.
func samePath(a, b string, windows bool) bool {
	return a != "" && b != "" && layoutOf(windows).Key(a) == layoutOf(windows).Key(b)
}
