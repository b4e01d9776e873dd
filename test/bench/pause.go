//go:build linux

package main

import (
	"flag"
	"strings"

	"azure-node-agent/test/lab"
)

// A kubelet that may not lower its OOM score, as in most containers and on no VM, sleeps for 0.2 s as it starts.
// So every contender's kubelet is told to leave the score alone.
var keepPause = flag.Bool("oom-pause", false, "let kubelet try to lower its OOM score, and pause where it may not")

const unchangedScore = "oomScoreAdj: 0"

// spareJoinersThePause is for the nodes that take kubelet's settings from the cluster.
func spareJoinersThePause(t lab.TB, cluster *lab.Cluster) {
	if *keepPause {
		return
	}
	const kind = "    kind: KubeletConfiguration\n"
	settings := cluster.Kubectl(t, "get", "--namespace=kube-system", "configmap/kubelet-config", "--output=yaml")
	if !strings.Contains(settings, kind) {
		t.Fatalf("bench: found no place for %s in:\n%s", unchangedScore, settings)
	}
	cluster.Apply(t, strings.Replace(settings, kind, kind+"    "+unchangedScore+"\n", 1))
}

// newWorker returns a node with examples/worker.yaml, which reads nothing from the cluster.
func newWorker(t lab.TB, cluster *lab.Cluster) *lab.Node {
	node := cluster.NewWorker(t, lab.NodeOptions{})
	if !*keepPause {
		node.WriteFile(t, lab.ConfigDir+"/config.d/10-no-pause.yaml", "kubelet: {config: {"+unchangedScore+"}}")
	}
	return node
}
