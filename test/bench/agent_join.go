//go:build linux

package main

import "azure-node-agent/test/lab"

// agentJoin runs kubeadmJoin's line on the same image, with "agent join" in place of "kubeadm join".
var agentJoin = contender{
	name:       "agent-join",
	repeatable: true,
	prepare: func(t lab.TB, cluster *lab.Cluster) (*lab.Node, []string) {
		node := cluster.NewAgentNode(t, lab.NodeOptions{UpstreamUnit: true})
		return node, append([]string{"agent", "join"}, cluster.JoinCommand(t)[2:]...)
	},
}
