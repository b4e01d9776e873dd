//go:build linux

package main

import "azure-node-agent/test/lab"

// floor only starts kubelet: the files that the agent would write are in place before the boot.
var floor = contender{
	name: "floor",
	prepare: func(t lab.TB, cluster *lab.Cluster) (*lab.Node, []string) {
		node := cluster.NewWorker(t, lab.NodeOptions{})
		node.WriteFile(t, "/tmp/imds.json", string(node.VM.Document()))
		node.Run(t, "agent", "run", "--root", "/", "--imds-file", "/tmp/imds.json")
		return node, []string{"systemctl", "start", "kubelet"}
	},
}
