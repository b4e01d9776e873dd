//go:build linux

package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
	"azure-node-agent/test/standin"
)

// The stages share one node, and each leaves it uncordoned. The agent has no rights but kubelet's.
func TestDrainMaintenanceAndHealth(t *testing.T) {
	t.Parallel()
	n := newTendedNode(t)
	for _, stage := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"at rest", n.atRest},
		{"agent drain", n.drainByHand},
		{"cordons have owners", n.cordonOwners},
		{"events that empty no node", n.harmlessEvents},
		{"cancelled while a budget holds the drain", n.cancelledEvent},
		{"the owner's restart", n.ownersRestart},
		{"a Preempt during a run", n.preemptDuringRun},
		{"the API server is away", n.apiServerOutage},
		{"a dead runtime or kubelet is unhealthy", n.deadServices},
		{"--imds-file ends the polling", n.imdsFile},
	} {
		if !t.Run(stage.name, stage.run) {
			return
		}
	}
}

func (n tendedNode) atRest(t *testing.T) {
	// Without Azure's tag, a daemon that has lost imds.endpoint asks nobody.
	if n.Exists(t, "/sys/class/dmi/id/chassis_asset_tag") {
		t.Fatal("a lab node has an asset tag")
	}
	n.awaitShown(t, "False NoVMEventScheduled")
	n.awaitProbe(t, lab.Healthy)
}

func (n tendedNode) drainByHand(t *testing.T) {
	n.cluster.Apply(t, barePod("bare", n.Name)+barePod("elsewhere", "another-node"))
	n.awaitPods(t, "bare logs static web")
	n.setBudget(t, 0)

	var held lab.Result
	var result struct {
		Gone      []string
		Remaining []struct{ Pod, Why string }
	}
	briefly(4*time.Second, func(timeout string) bool {
		held = n.Exec(t, "agent", "drain", "--timeout", timeout, "--output=json")
		must.Succeed(t, json.Unmarshal([]byte(held.Stdout), &result))
		return len(result.Remaining) == 1 && strings.Contains(result.Remaining[0].Why, "disruption budget web")
	})
	if held.ExitCode != 79 || len(result.Remaining) != 1 || !strings.HasPrefix(result.Remaining[0].Pod, "default/web-") ||
		!strings.Contains(held.Stderr, result.Remaining[0].Pod+" (The disruption budget web needs 1") {
		t.Fatalf("against a budget: %v", held)
	}
	n.wantCordon(t, "drain")
	n.awaitPods(t, "logs static web")

	n.setBudget(t, 1)
	if out := n.Run(t, "agent", "drain"); !strings.Contains(out, "is cordoned and drained: 1 of 1 pods gone") {
		t.Errorf("it printed %q", out)
	}
	if pods, ended := n.pods(t), n.Shell(t, "cd /run/pods; echo *.term"); pods != "logs static" ||
		ended != "bare.term web.term\n" {
		t.Errorf("the pods are %q, and these got SIGTERM: %q", pods, ended)
	}
	if at := n.cluster.Kubectl(t, "get", "pod/elsewhere", "-o=jsonpath={.metadata.deletionTimestamp}"); at != "" {
		t.Errorf("another node's pod was deleted at %s", at)
	}
	n.Run(t, "agent", "uncordon")
	n.wantCordon(t, "none")
}

func (n tendedNode) cordonOwners(t *testing.T) {
	n.Run(t, "agent", "drain")
	id := n.IMDS.ScheduleEvent(standin.Event{Type: "Terminate"})
	n.awaitApproval(t, id)
	n.wantCordon(t, "drain, maintenance")
	n.awaitEvents(t, "TerminateScheduled")
	n.end(t, id)
	n.cluster.AwaitNode(t, n.Name, "cordoned for the drain alone", func(node corev1.Node) bool {
		return node.Spec.Unschedulable && node.Annotations[cordonNote] == "drain"
	})

	// kubectl leaves the agent's annotation, which must not make this cordon the agent's.
	n.cluster.Kubectl(t, "uncordon", n.Name)
	n.cluster.Kubectl(t, "cordon", n.Name)
	id = n.IMDS.ScheduleEvent(standin.Event{Type: "Redeploy"})
	n.awaitApproval(t, id)
	n.awaitEvents(t, "RedeployScheduled TerminateScheduled")
	n.end(t, id)
	if out := n.Run(t, "agent", "uncordon"); !strings.Contains(out, "stays cordoned") {
		t.Errorf("it printed %q", out)
	}
	n.wantCordon(t, "someone else's")
	n.cluster.Kubectl(t, "uncordon", n.Name)
}

func (n tendedNode) harmlessEvents(t *testing.T) {
	ids := []string{
		n.IMDS.ScheduleEvent(standin.Event{Type: "Preempt", Resources: []string{n.Name + "0"}}),
		n.IMDS.ScheduleEvent(standin.Event{Type: "Freeze"}),
		n.IMDS.ScheduleEvent(standin.Event{Type: "Reboot", Notice: 7 * 24 * time.Hour}),
	}
	n.awaitShown(t, "True VMEventScheduled: Freeze Scheduled: ")
	n.awaitEvents(t, "FreezeScheduled RebootScheduled RedeployScheduled TerminateScheduled")
	n.awaitPolls(t, 2)
	n.wantCordon(t, "none")
	if slices.ContainsFunc(ids, n.IMDS.Approved) {
		t.Error("one was approved")
	}
	n.end(t, ids...)
}

func (n tendedNode) cancelledEvent(t *testing.T) {
	n.awaitPods(t, "logs static web")
	n.setBudget(t, 0)
	id := n.IMDS.ScheduleEvent(standin.Event{Type: "Redeploy"})
	untilOutput(t, n.Node, "journalctl -u "+daemonUnit, "(The disruption budget web needs 1")
	n.awaitPolls(t, 2)
	n.wantCordon(t, "maintenance")
	if pods := n.pods(t); pods != "logs static web" || n.IMDS.Approved(id) {
		t.Errorf("the pods are %q; approved: %t", pods, n.IMDS.Approved(id))
	}
	n.end(t, id)
	n.cluster.AwaitCordon(t, n.Name, false)
	n.setBudget(t, 1)
}

func (n tendedNode) ownersRestart(t *testing.T) {
	id := n.IMDS.ScheduleEvent(standin.Event{Type: "Reboot", ByUser: true})
	n.awaitApproval(t, id)
	if pods := n.pods(t); pods != "logs static" {
		t.Errorf("at the approval the pods were %q", pods)
	}
	n.awaitShown(t, "True VMEventScheduled: Reboot Started")
	n.Stop(t)
	n.IMDS.EndEvent(id)
	n.wantCordon(t, "maintenance")
	n.Boot(t)
	n.cluster.AwaitCordon(t, n.Name, false)
	n.awaitShown(t, "False NoVMEventScheduled")
	n.awaitProbe(t, lab.Healthy)
}

func (n tendedNode) preemptDuringRun(t *testing.T) {
	n.WriteFile(t, daemonLayer, `
maintenance: {drainOn: []}
hooks: [{name: slow, command: [sh, -c, ": >/run/hooked; until [ -e /run/go-on ]; do sleep 0.2; done"]}]`)
	untilOutput(t, n.Node, "ls /run", "hooked")
	id := n.IMDS.ScheduleEvent(standin.Event{Type: "Preempt"})
	n.awaitApproval(t, id)
	n.wantCordon(t, "maintenance")
	n.awaitProbe(t, lab.Healthy)

	// Once the run is over, its empty drainOn holds.
	n.WriteFile(t, "/run/go-on", "")
	n.cluster.AwaitCordon(t, n.Name, false)
	n.end(t, id)
	n.Run(t, "rm", daemonLayer)
	n.Run(t, "agent", "run")
}

func (n tendedNode) apiServerOutage(t *testing.T) {
	n.cluster.KillAPIServer()
	id := n.IMDS.ScheduleEvent(standin.Event{Type: "Reboot", Started: true})
	n.Run(t, "systemctl", "restart", "kubelet", daemonUnit)
	n.awaitProbe(t, lab.Healthy)
	n.awaitPolls(t, 2)
	n.cluster.StartAPIServer(t)
	n.cluster.AwaitCordon(t, n.Name, true)
	n.IMDS.EndEvent(id)
	n.cluster.AwaitCordon(t, n.Name, false)
}

func (n tendedNode) deadServices(t *testing.T) {
	for _, service := range []string{"containerd", "kubelet"} {
		n.Run(t, "systemctl", "kill", "--kill-who=main", "--signal=STOP", service)
		n.awaitProbe(t, lab.Unhealthy)
		n.Run(t, "systemctl", "kill", "--kill-who=main", "--signal=CONT", service)
		n.awaitProbe(t, lab.Healthy)
	}
	untilOutput(t, n.Node, "journalctl -u "+daemonUnit, "unhealthy: the container runtime does not answer")
}

func (n tendedNode) imdsFile(t *testing.T) {
	n.IMDS.ScheduleEvent(standin.Event{Type: "Reboot", Started: true})
	n.cluster.AwaitCordon(t, n.Name, true)
	n.awaitShown(t, "True")
	n.WriteFile(t, "/root/vm.json", string(n.VM.Document()))
	n.Run(t, "agent", "run", "--imds-file", "/root/vm.json")
	n.awaitShown(t, "missing")
	n.wantCordon(t, "none")

	before := len(n.IMDS.Requests())
	n.Run(t, "systemctl", "restart", daemonUnit)
	untilOutput(t, n.Node, "systemctl show -p StatusText "+daemonUnit, "last run succeeded")
	n.awaitProbe(t, lab.Healthy)
	if requests := n.IMDS.Requests()[before:]; len(requests) > 0 {
		t.Errorf("a daemon that follows --imds-file asked %+v", requests)
	}
}
