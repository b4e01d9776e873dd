//go:build linux

package main

import "azure-node-agent/test/lab"

// kubeadmJoin runs the line that "kubeadm token create --print-join-command" prints.
var kubeadmJoin = contender{
	name: "kubeadm-join",
	prepare: func(t lab.TB, cluster *lab.Cluster) (*lab.Node, []string) {
		node := cluster.NewNode(t, lab.NodeOptions{UpstreamUnit: true})
		// The checks still run, but a container fails some of them.
		return node, append(cluster.JoinCommand(t), "--ignore-preflight-errors=all")
	},
}
