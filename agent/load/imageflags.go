package load

import (
	"bytes"
	"slices"
	"strings"

	"azure-node-agent/agent/config/kubeadm"
	"azure-node-agent/agent/host"
)

const flagEndpoint = "--container-runtime-endpoint"

// kubeadmsArgs are those that an earlier kubeadm join gave this machine's kubelet.
func kubeadmsArgs(node host.View) []string {
	content, _ := node.Files.ReadFile("/var/lib/kubelet/kubeadm-flags.env")
	return host.SplitWords(host.ParseEnvironmentFile(content)["KUBELET_KUBEADM_ARGS"])
}

// assumedFlags are the provider and the runtime that kubeadm would leave a node with, if told nothing of either.
func assumedFlags(node host.View) map[string]string {
	assumed := map[string]string{"--cloud-provider": ""}
	if node.OS != host.Linux {
		return assumed
	}
	sockets := []string{"/var/run/containerd/containerd.sock", "/var/run/crio/crio.sock", "/var/run/cri-dockerd.sock"}
	assumed[flagEndpoint] = "unix://" + sockets[max(0, slices.IndexFunc(sockets, node.Exists))]
	for name, value := range flagsIn(kubeadmsArgs(node)) {
		if _, isAssumed := assumed[name]; isAssumed {
			assumed[name] = value
		}
	}
	return assumed
}

// extraArgs are the flags that the image's unit adds to kubeadm's, as KUBELET_EXTRA_ARGS does.
func extraArgs(node host.View) map[string]string {
	if node.OS != host.Linux || hasAgentsUnit(node) {
		return nil
	}
	args := node.CommandInFiles("kubelet")
	for _, arg := range kubeadmsArgs(node) {
		if i := slices.Index(args, arg); i >= 0 {
			args = slices.Delete(args, i, i+1)
		}
	}
	flags := flagsIn(args)
	for _, agents := range []string{"--config", "--kubeconfig", "--bootstrap-kubeconfig"} {
		delete(flags, agents)
	}
	return flags
}

// hasAgentsUnit reports whether the image's own way to start kubelet can no longer be seen.
func hasAgentsUnit(node host.View) bool {
	return slices.ContainsFunc(node.ServiceFiles(host.Program{Name: "kubelet"}), func(file host.ServiceFile) bool {
		content, _ := node.Files.ReadFile(file.Path)
		return bytes.HasPrefix(content, []byte(host.Banner))
	})
}

// flagsIn passes over words that belong to no flag, such as the program.
func flagsIn(args []string) map[string]string {
	flags := map[string]string{}
	for i, arg := range args {
		name, value, hasValue := strings.Cut(arg, "=")
		switch {
		case !strings.HasPrefix(name, "-"):
			continue
		case hasValue:
		case i+1 < len(args) && !strings.HasPrefix(args[i+1], "-"):
			value = args[i+1]
		default:
			value = "true"
		}
		name = "--" + strings.ReplaceAll(strings.TrimLeft(name, "-"), "_", "-")
		flags[name] = kubeadm.RepeatedFlag(name, flags[name], value)
	}
	return flags
}
