//go:build linux

package main

import (
	"azure-node-agent/agent/host"
	"azure-node-agent/test/lab"
)

// floor only starts kubelet: the files that the agent would write are in place before the boot.
var floor = contender{
	name: "floor",
	prepare: func(t lab.TB, cluster *lab.Cluster) (*lab.Node, []string) {
		node := newWorker(t, cluster)
		node.WriteFile(t, "/tmp/imds.json", string(node.VM.Document()))
		node.Run(t, "agent", "run", "--root", "/", "--imds-file", "/tmp/imds.json")
		// It runs the agent before kubelet, which must count against the agent.
		node.Run(t, "rm", host.FirewallDropIn)
		return node, []string{"systemctl", "start", "kubelet"}
	},
}
