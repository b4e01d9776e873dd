package kubeletconfig

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"azure-node-agent/agent/host"
)

const linuxOnly = "applies only to Linux: remove it from a Windows node's config"

var linuxOnlyFlags = sync.OnceValue(func() map[string]span {
	return byName(map[span]string{{}: `allowed-unsafe-sysctls cgroup-driver cgroup-root cgroups-per-qos
		enforce-node-allocatable fail-cgroupv1 kernel-memcg-notification kube-reserved-cgroup
		kubelet-cgroups protect-kernel-defaults runtime-cgroups seccomp-default system-cgroups
		system-reserved-cgroup`})
})

var linuxOnlyFields = sync.OnceValue(func() map[string]span {
	return byName(map[span]string{{}: `allowedUnsafeSysctls cgroupDriver cgroupRoot cgroupsPerQOS
		defaultPodSysctls enforceNodeAllocatable failCgroupV1 kernelMemcgNotification
		kubeReservedCgroup kubeletCgroups memorySwap protectKernelDefaults seccompDefault
		singleProcessOOMKill systemCgroups systemReservedCgroup userNamespaces`})
})

func isLinuxOnlyFlag(name, value string) bool {
	_, listed := linuxOnlyFlags()[name]
	return listed && !isOff(value) || isUnixSocket(value)
}

func isLinuxOnlyField(name string, value any) bool {
	_, listed := linuxOnlyFields()[name]
	text := fmt.Sprint(value)
	return listed && !isOff(text) || isUnixSocket(text)
}

// isOff is true for the values that switch a Linux feature off, which Windows configs do set.
func isOff(text string) bool {
	switch text {
	case "", "none", "[]", "[none]", "map[]":
		return true
	default:
		return isFalse(text)
	}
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

func nodePaths(windows bool) host.Paths {
	if windows {
		return host.LayoutOf(host.Windows).Paths
	}
	return host.LayoutOf(host.Linux).Paths
}

func containerdEndpoint(windows bool) string { return nodePaths(windows).ContainerdEndpoint }

// ownPath returns the value of a flag that the user may not change.
func ownPath(flag string, windows, bootstraps bool) string {
	paths := nodePaths(windows)
	if bootstraps {
		paths.Kubeconfig = paths.JoinedKubeconfig
	}
	return map[string]string{
		flagConfig: paths.KubeletConfig, flagKubeconfig: paths.Kubeconfig, flagBootstrap: paths.BootstrapKubeconfig, flagCertDir: paths.KubeletCertDir,
	}[flag]
}

// samePath compares as the node's OS would, whichever OS the agent runs on.
func samePath(a, b string, windows bool) bool {
	if a == "" || b == "" {
		return false
	}
	if windows {
		slashed := func(p string) string { return path.Clean(strings.ReplaceAll(p, `\`, "/")) }
		return strings.EqualFold(slashed(a), slashed(b))
	}
	return path.Clean(a) == path.Clean(b)
}

func joinPath(dir, name string, windows bool) string {
	if windows {
		return dir + `\` + name
	}
	return path.Join(dir, name)
}
