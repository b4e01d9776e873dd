package kubeletconfig

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"azure-node-agent/agent/host"
)

const linuxOnly = "applies only to Linux: remove it from a Windows node's config"

var linuxOnlyFlags = strings.Fields(`allowed-unsafe-sysctls cgroup-driver cgroup-root cgroups-per-qos
	enforce-node-allocatable fail-cgroupv1 kernel-memcg-notification kube-reserved-cgroup
	kubelet-cgroups protect-kernel-defaults runtime-cgroups seccomp-default system-cgroups
	system-reserved-cgroup`)

var linuxOnlyFields = strings.Fields(`allowedUnsafeSysctls cgroupDriver cgroupRoot cgroupsPerQOS
	defaultPodSysctls enforceNodeAllocatable failCgroupV1 kernelMemcgNotification
	kubeReservedCgroup kubeletCgroups memorySwap protectKernelDefaults seccompDefault
	singleProcessOOMKill systemCgroups systemReservedCgroup userNamespaces`)

func isLinuxOnlyFlag(name, value string) bool {
	return slices.Contains(linuxOnlyFlags, name) && !isOff(value) || isUnixSocket(value)
}

func isLinuxOnlyField(name string, value any) bool {
	text := fmt.Sprint(value)
	return slices.Contains(linuxOnlyFields, name) && !isOff(text) || isUnixSocket(text)
}

// isOff is true for the values that switch a Linux feature off, which Windows configs do set.
func isOff(text string) bool {
	return slices.Contains([]string{"", "none", "[]", "[none]", "map[]"}, text) || isFalse(text)
}

func isUnixSocket(text string) bool { return strings.HasPrefix(text, "unix://") }

const linuxPath = `is a Linux path: on Windows give one with a drive, such as C:\k\NAME`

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

// ownPath returns the value of a flag that the user may not change.
func ownPath(flag string, windows, bootstraps bool) string {
	paths := layoutOf(windows).Paths
	if bootstraps {
		paths.Kubeconfig = paths.JoinedKubeconfig
	}
	return map[string]string{
		flagConfig: paths.KubeletConfig, flagKubeconfig: paths.Kubeconfig, flagBootstrap: paths.BootstrapKubeconfig,
		flagCertDir: paths.KubeletCertDir,
	}[flag]
}

// samePath compares as the node's OS would, whichever OS the agent runs on.
func samePath(a, b string, windows bool) bool {
	return a != "" && b != "" && layoutOf(windows).Key(a) == layoutOf(windows).Key(b)
}
