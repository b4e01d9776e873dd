//go:build linux

package main

import "azure-node-agent/test/lab"

// agentRun provisions examples/worker.yaml, which has a ready client certificate.
var agentRun = contender{
	name:       "agent",
	repeatable: true,
	prepare: func(t lab.TB, cluster *lab.Cluster) (*lab.Node, []string) {
		return newWorker(t, cluster), []string{"agent", "run"}
	},
}
