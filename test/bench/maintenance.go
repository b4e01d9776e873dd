//go:build linux

package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/standin"
)

const (
	maintenanceSection = "maintenance"
	preemptions        = 100
	podsToDrain        = 30
	drains             = 3
)

// promptPod has the usual grace period, so kubelet must end it before the API server lets it go.
const promptPod = `---
{apiVersion: v1, kind: Pod, metadata: {name: prompt-%d}, spec: {nodeName: %s, automountServiceAccountToken: false,
  containers: [{name: main, image: %q, imagePullPolicy: Never,
    command: [/bin/busybox, sh, -c, "trap exit TERM; sleep inf & wait"]}]}}
`

func measureMaintenance(t lab.TB, cluster *lab.Cluster) {
	node := cluster.NewWorker(t, lab.NodeOptions{Daemon: true})
	node.Boot(t)
	defer node.Stop(t)
	node.Run(t, "agent", "status", "--wait")
	cluster.WaitReady(t, node)

	var cordons, emptied, deleted []float64
	for i := range preemptions {
		// An uncordon follows a poll, so these pauses spread the events evenly between two polls.
		time.Sleep(time.Duration(i) * time.Second / preemptions)
		start, id := time.Now(), node.IMDS.ScheduleEvent(standin.Event{Type: "Preempt"})
		cluster.AwaitCordon(t, node.Name, true)
		cordons = append(cordons, time.Since(start).Seconds())
		node.IMDS.EndEvent(id)
		cluster.AwaitCordon(t, node.Name, false)
	}
	for range drains {
		var id string
		emptied = append(emptied, timeEmptying(t, cluster, node, func() {
			id = node.IMDS.ScheduleEvent(standin.Event{Type: "Preempt"})
		}))
		node.IMDS.EndEvent(id)
		cluster.AwaitCordon(t, node.Name, false)
		deleted = append(deleted, timeEmptying(t, cluster, node, func() {
			cluster.Kubectl(t, "delete", "--raw=/api/v1/namespaces/default/pods?fieldSelector=spec.nodeName%3D"+node.Name)
		}))
	}

	slices.Sort(cordons)
	load, _ := os.ReadFile("/proc/loadavg")
	fmt.Printf("\nMaintenance on a lab node, at a load average of %.5s\n", load)
	fmt.Printf("From a Preempt to the cordon, %d times: p50 %.3f s, p99 %.3f s (target 1.2), slowest %.3f s.\n",
		preemptions, median(cordons), cordons[preemptions*99/100-1], slices.Max(cordons))
	fmt.Printf("From a Preempt until %d pods are gone: %.2f s (target 5).\n", podsToDrain, emptied)
	fmt.Printf("The floor, from one request that deletes them all: %.2f s.\n", deleted)
}

// timeEmptying fills the node, and returns the seconds from the cause until its last pod is deleted.
func timeEmptying(t lab.TB, cluster *lab.Cluster, node *lab.Node, cause func()) float64 {
	var pods strings.Builder
	for i := range podsToDrain {
		fmt.Fprintf(&pods, promptPod, i, node.Name, lab.BusyboxImage)
	}
	cluster.Apply(t, pods.String())
	cluster.Kubectl(t, "wait", "pods", "--field-selector=spec.nodeName="+node.Name,
		"--for=condition=Ready", "--timeout=3m")
	time.Sleep(restTime)
	wait, start := cluster.WatchDeletions(t, node, podsToDrain), time.Now()
	cause()
	return wait().Sub(start).Seconds()
}
