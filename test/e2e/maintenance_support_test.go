//go:build linux

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
	"azure-node-agent/test/standin"
)

const cordonNote = "azure-node-agent/cordon"

// tendedNode has a daemon, and a cluster of its own with the controllers that a drain depends on.
type tendedNode struct {
	*lab.Node
	cluster *lab.Cluster
}

// podSpec runs until SIGTERM, which it notes in the node's /run.
func podSpec(name, more string) string {
	return fmt.Sprintf(`{%s hostNetwork: true, automountServiceAccountToken: false,
    volumes: [{name: run, hostPath: {path: /run/pods}}],
    containers: [{name: main, image: %q, imagePullPolicy: Never, volumeMounts: [{name: run, mountPath: /notes}],
    command: [/bin/busybox, sh, -c, "trap ': >/notes/%[3]s.term; exit' TERM; : >/notes/%[3]s; sleep inf & wait"]}]}`,
		more, lab.BusyboxImage, name)
}

func barePod(name, node string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: %s}\n",
		name, podSpec(name, "nodeName: "+node+","))
}

func workload(kind, name string) string {
	return fmt.Sprintf(`---
{apiVersion: apps/v1, kind: %s, metadata: {name: %[2]s}, spec: {selector: {matchLabels: {app: %[2]s}},
  template: {metadata: {labels: {app: %[2]s}}, spec: %s}}}
`, kind, name, podSpec(name, ""))
}

func newTendedNode(t *testing.T) tendedNode {
	t.Helper()
	cluster := lab.NewCluster(t)
	cluster.StartWorkloadControllers(t)
	n := tendedNode{cluster.NewWorker(t, lab.NodeOptions{Daemon: true}), cluster}
	n.WriteFile(t, lab.ConfigDir+"/config.d/50-health.yaml", lab.HealthLayer)
	n.WriteFile(t, "/etc/kubernetes/manifests/static.yaml",
		"apiVersion: v1\nkind: Pod\nmetadata: {name: static}\nspec: "+podSpec("static", ""))
	n.Boot(t)
	cluster.WaitReady(t, n.Node)
	n.Run(t, "agent", "status", "--wait")
	cluster.Kubectl(t, "taint", "node", n.Name, "node.cloudprovider.kubernetes.io/uninitialized-")
	cluster.Apply(t, workload("DaemonSet", "logs")+workload("ReplicaSet", "web"))
	return n
}

// awaitPods waits until these are all the pods that run on the node. It names them up to their first dash.
func (n tendedNode) awaitPods(t *testing.T, want string) {
	t.Helper()
	lab.Eventually(t, "the pods to be "+want, func() error {
		if got := n.pods(t); got != want {
			return errors.New("they are " + got)
		}
		return nil
	})
}

func (n tendedNode) pods(t *testing.T) string {
	t.Helper()
	var list corev1.PodList
	listed := n.cluster.Kubectl(t, "get", "pods", "--field-selector=spec.nodeName="+n.Name, "--output=json")
	must.Succeed(t, json.Unmarshal([]byte(listed), &list))
	var names []string
	for _, pod := range list.Items {
		name, _, _ := strings.Cut(pod.Name, "-")
		if pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil {
			name += "(not running)"
		}
		names = append(names, name)
	}
	return strings.Join(slices.Sorted(slices.Values(names)), " ")
}

// setBudget gives the one pod of web a budget that lets so many go, and waits for the controller to count.
func (n tendedNode) setBudget(t *testing.T, allowed int) {
	t.Helper()
	n.cluster.Apply(t, fmt.Sprintf(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web},
    spec: {minAvailable: %d, selector: {matchLabels: {app: web}}}}`, 1-allowed))
	if allowed == 0 {
		n.cluster.Kubectl(t, "wait", "pdb/web", "--timeout=3m", "--for=jsonpath={.status.desiredHealthy}=1")
		n.cluster.Kubectl(t, "wait", "pdb/web", "--timeout=3m", "--for=jsonpath={.status.currentHealthy}=1")
	}
}

// wantCordon takes the annotation of the agent's cordon, "someone else's" or "none".
func (n tendedNode) wantCordon(t *testing.T, want string) {
	t.Helper()
	var node corev1.Node
	must.Succeed(t, json.Unmarshal([]byte(n.cluster.Kubectl(t, "get", "node", n.Name, "--output=json")), &node))
	got, noted := node.Annotations[cordonNote]
	if !node.Spec.Unschedulable {
		got = "none" + got
	} else if !noted {
		got = "someone else's"
	}
	if got != want {
		t.Fatalf("the cordon is %q, want %q", got, want)
	}
}

// awaitShown takes the start of VMEventScheduled's "STATUS REASON: MESSAGE", or "missing".
func (n tendedNode) awaitShown(t *testing.T, start string) {
	t.Helper()
	n.cluster.AwaitNode(t, n.Name, start, func(node corev1.Node) bool {
		for _, c := range node.Status.Conditions {
			if c.Type == "VMEventScheduled" {
				return strings.HasPrefix(fmt.Sprintf("%s %s: %s", c.Status, c.Reason, c.Message), start)
			}
		}
		return start == "missing"
	})
}

// awaitEvents takes the reasons of all the Events that the agent has posted.
func (n tendedNode) awaitEvents(t *testing.T, want string) {
	t.Helper()
	lab.Eventually(t, "the Events "+want, func() error {
		reasons := strings.Fields(n.cluster.Kubectl(t, "get", "events", "--output=jsonpath={.items[*].reason}",
			"--field-selector=source=azure-node-agent,involvedObject.name="+n.Name))
		if slices.Sort(reasons); strings.Join(reasons, " ") != want {
			return fmt.Errorf("they are %q", reasons)
		}
		return nil
	})
}

func (n tendedNode) end(t *testing.T, ids ...string) {
	t.Helper()
	for _, id := range ids {
		n.IMDS.EndEvent(id)
	}
	n.awaitShown(t, "False NoVMEventScheduled")
}

func (n tendedNode) awaitApproval(t *testing.T, id string) {
	t.Helper()
	lab.Eventually(t, "the approval", func() error {
		if !n.IMDS.Approved(id) {
			return errors.New("there is none")
		}
		return nil
	})
}

func (n tendedNode) polls() int {
	isOther := func(r standin.Request) bool { return r.Path != standin.EventsPath }
	return len(slices.DeleteFunc(n.IMDS.Requests(), isOther))
}

// awaitPolls gives the daemon time to do what it must not.
func (n tendedNode) awaitPolls(t *testing.T, count int) {
	t.Helper()
	want := n.polls() + count
	lab.Eventually(t, "more polls", func() error {
		if got := n.polls(); got < want {
			return fmt.Errorf("%d of %d", got, want)
		}
		return nil
	})
}

func (n tendedNode) awaitProbe(t *testing.T, want string) {
	t.Helper()
	lab.Eventually(t, "/healthz to say "+want, func() error {
		if got := n.cluster.Probe(n.IP); got != want {
			return errors.New(got)
		}
		return nil
	})
}
