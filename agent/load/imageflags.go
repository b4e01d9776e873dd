package load

import (
	"slices"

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
	for name, value := range kubeadm.FlagsIn(kubeadmsArgs(node)) {
		if _, isAssumed := assumed[name]; isAssumed {
			assumed[name] = value
		}
	}
	return assumed
}

// extraArgs are the flags that the image's unit adds to kubeadm's, as KUBELET_EXTRA_ARGS does.
func extraArgs(node host.View) map[string]string {
	if node.OS != host.Linux || node.DefinesService("kubelet") {
		return nil
	}
	args := node.CommandInFiles("kubelet")
	for _, arg := range kubeadmsArgs(node) {
		if i := slices.Index(args, arg); i >= 0 {
			args = slices.Delete(args, i, i+1)
		}
	}
	flags := kubeadm.FlagsIn(args)
	for _, agents := range []string{"--config", "--kubeconfig", "--bootstrap-kubeconfig"} {
		delete(flags, agents)
	}
	return flags
}
