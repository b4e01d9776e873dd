//go:build linux

package e2e

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/standin"
)

// Each part leaves the node to the next, with the labels a=2 and c=1 of the config's and theirs=1.
func TestTheNodeFollowsTheConfig(t *testing.T) {
	t.Parallel()
	n := newFollowedNode(t)
	n.cluster.Apply(t, forbiddenLabelPolicy)
	n.configure(t, "a: 1, b: 1, old: 1", "startup:NoSchedule, pool=one:NoSchedule")
	n.run(t)
	for _, part := range []struct {
		name string
		test func(*testing.T)
	}{
		{"annotations and condition", n.testStanding},
		{"an upgraded node", n.testUpgraded},
		{"labels", n.testLabels},
		{"a forbidden label", n.testForbiddenLabel},
		{"taints", n.testTaints},
		{"an undo", n.testUndo},
		{"the daemon", n.testDaemon},
		{"the cluster's kubelet-config", n.testClusterConfig},
		{"a firewall", n.testFirewall},
		{"a replaced kubelet", n.testReplacedKubelet},
		{"no cloud controller", n.testUninitialized},
		{"a deleted Node", n.testDeleted},
		{"a stopped daemon", n.testStoppedDaemon},
		{"no API server", n.testOutage},
	} {
		if !t.Run(part.name, part.test) {
			return
		}
	}
}

const (
	usualLabels = "a: 2, c: 1"
	usualTaints = "startup:NoSchedule, pool=two:NoSchedule"
)

func (n followedNode) testStanding(t *testing.T) {
	n.awaitCondition(t, "True Applied", "")
	annotations, version := n.object(t).Annotations, strings.Fields(n.Run(t, "agent", "version"))[1]
	if revision := n.status(t).Revision; revision == "" || annotations["azure-node-agent/revision"] != revision ||
		annotations["azure-node-agent/version"] != version {
		t.Errorf("the annotations are %v, want revision %s and version %s", annotations, revision, version)
	}
	// The API server counts every request for a Node. Kubelet's own may fall into any one run.
	requests := func() (lines []string) {
		return slices.DeleteFunc(strings.Split(n.cluster.Kubectl(t, "get", "--raw=/metrics"), "\n"), func(line string) bool {
			return !strings.HasPrefix(line, "apiserver_request_total{") || !strings.Contains(line, `resource="nodes"`) ||
				!strings.Contains(line, `verb="PATCH"`)
		})
	}
	lab.Eventually(t, "a run that writes nothing to the Node", func() error {
		before := requests()
		if changed := n.run(t).Changed; changed || len(before) == 0 || !slices.Equal(before, requests()) {
			return errors.New("it changed something")
		}
		return nil
	})
}

// testUpgraded drops a label in the first run that a Node without annotations meets, and restarts kubelet in it.
func (n followedNode) testUpgraded(t *testing.T) {
	n.cluster.Kubectl(t, "annotate", "node", n.Name, "azure-node-agent/labels-", "azure-node-agent/taints-")
	n.cluster.Kubectl(t, "label", "node", n.Name, "theirs=1")
	n.cluster.Kubectl(t, "taint", "node", n.Name, "startup-")
	n.configure(t, "a: 1, b: 1", "startup:NoSchedule, pool=one:NoSchedule", goodLayer)
	n.run(t)
	n.wantLabels(t, "a=1 b=1 theirs=1")
	n.awaitCondition(t, "True Applied", "")
}

func (n followedNode) testLabels(t *testing.T) {
	n.keepsKubelet(t)
	n.configure(t, usualLabels, "startup:NoSchedule, pool=one:NoSchedule", goodLayer)
	predicted := n.run(t, "--dry-run").changes()
	n.wantLabels(t, "a=1 b=1 theirs=1")
	if made := n.run(t).changes(); !slices.Equal(made, predicted) ||
		!slices.Contains(made, "node run action label node "+n.Name+" a=2 b- c=1") {
		t.Errorf("the run made %q, and the dry run foretold %q", made, predicted)
	}
	n.wantLabels(t, "a=2 c=1 theirs=1")

	n.Run(t, "agent", "rollback")
	n.wantLabels(t, "a=1 b=1 theirs=1")
	n.awaitCondition(t, "False RolledBack", "")
	n.run(t)
	n.awaitCondition(t, "True Applied", "")

	// A label that was the agent's once is someone else's now.
	n.cluster.Kubectl(t, "label", "node", n.Name, "b=mine", "c-")
	n.wantCheck(t, "labels", "not-in-effect", " --overwrite c=1`")
	n.run(t)
	n.wantLabels(t, "a=2 b=mine c=1 theirs=1")
	n.cluster.Kubectl(t, "label", "node", n.Name, "b-")
	n.assertRunChangesNothing(t)
}

func (n followedNode) testForbiddenLabel(t *testing.T) {
	n.configure(t, usualLabels+", free: 1, guarded: 1", "startup:NoSchedule, pool=one:NoSchedule", goodLayer)
	n.run(t)
	n.wantLabels(t, "a=2 c=1 free=1 theirs=1")
	n.awaitCondition(t, "False NotInEffect", "guarded=1")
	n.assertRunChangesNothing(t)
	n.followRemedy(t, "labels", "label node "+n.Name+" --overwrite guarded=1")
	n.run(t)
	n.awaitCondition(t, "True Applied", "")
}

func (n followedNode) testTaints(t *testing.T) {
	n.configure(t, usualLabels, usualTaints, goodLayer)
	n.run(t)
	n.wantLabels(t, "a=2 c=1 theirs=1")
	n.awaitCondition(t, "False NotInEffect", "kubectl taint")
	n.followRemedy(t, "taints", "taint node "+n.Name+" --overwrite pool=two:NoSchedule")
}

func (n followedNode) testUndo(t *testing.T) {
	const hook = "hooks: [{name: late, after: [node], command: [sh, -c, 'exit 1']}]"
	n.configure(t, "a: 3, d: 1", usualTaints, goodLayer, hook)
	if result := n.Exec(t, "agent", "run"); result.ExitCode == 0 || !strings.Contains(result.Stdout, "a=3 c- d=1") {
		t.Errorf("want a run that labels the Node and then fails, got %v", result)
	}
	n.wantLabels(t, "a=2 c=1 theirs=1")
	n.awaitCondition(t, "False RolledBack", "exit status 1")
}

func (n followedNode) testDaemon(t *testing.T) {
	n.keepsKubelet(t)
	n.startDaemon(t)
	n.configure(t, "a: 4", usualTaints, goodLayer)
	n.awaitCondition(t, "True Applied", "")
	n.wantLabels(t, "a=4 theirs=1")

	n.configure(t, "a: 4", usualTaints, "nonsense: 1")
	n.awaitCondition(t, "False InvalidConfig", "nonsense")

	n.IMDS.Fail(standin.Fault{Status: http.StatusServiceUnavailable, Times: standin.Forever})
	n.configure(t, usualLabels, usualTaints, goodLayer)
	n.awaitCondition(t, "False Waiting", "503")
	n.IMDS.ClearFaults()
	n.awaitCondition(t, "True Applied", "")
	n.wantLabels(t, "a=2 c=1 theirs=1")
}

func (n followedNode) testClusterConfig(t *testing.T) {
	const setting = "containerLogMaxFiles: 7"
	taken := func() bool { return strings.Contains(n.ReadFile(t, "/var/lib/kubelet/config.yaml"), setting) }
	n.wantCheck(t, "cluster-kubelet-config", "in-effect", "")
	manifest := n.cluster.Kubectl(t, "get", "--namespace=kube-system", "configmap/kubelet-config", "--output=yaml")
	n.cluster.Apply(t, strings.Replace(manifest, "  kubelet: |\n", "  kubelet: |\n    "+setting+"\n", 1))
	n.wantCheck(t, "cluster-kubelet-config", "not-in-effect", "copy in containerLogMaxFiles;")

	n.Run(t, "agent", "rollback")
	n.configure(t, usualLabels, usualTaints, goodLayer, "daemon: {resync: 11m}")
	n.startDaemon(t)
	n.awaitCondition(t, "False NotInEffect", "kubelet-config differs")
	if taken() {
		t.Error("a rollback or the daemon took it")
	}
	if n.run(t); !taken() {
		t.Error("`agent run` did not take it")
	}
	n.awaitCondition(t, "True Applied", "")
}

func (n followedNode) testFirewall(t *testing.T) {
	n.Shell(t, `iptables -A INPUT -i lo -j ACCEPT && iptables -A INPUT -p tcp ! --dport 10250 -j ACCEPT &&
		iptables -P INPUT DROP`)
	defer n.Run(t, "iptables", "-P", "INPUT", "ACCEPT")
	said := n.wantCheck(t, "kubelet-port", "not-in-effect", "`-P INPUT DROP` closes kubelet's port 10250")
	n.wantDoctorToSay(t, "closes kubelet's port")
	_, remedy, _ := strings.Cut(said, "as with `")
	remedy, _, _ = strings.Cut(remedy, "`")
	n.Shell(t, remedy)
	n.wantCheck(t, "kubelet-port", "in-effect", "")
	n.cluster.Kubectl(t, "get", "--raw=/api/v1/nodes/"+n.Name+"/proxy/healthz")
}

func (n followedNode) testReplacedKubelet(t *testing.T) {
	const binary = "/usr/local/bin/kubelet"
	n.Shell(t, "cp "+binary+" "+binary+".new && mv "+binary+".new "+binary)
	if said := n.Run(t, "agent", "status"); !strings.Contains(said, "restart service kubelet") {
		t.Errorf("status says %s", said)
	}
	n.run(t)
}

func (n followedNode) testUninitialized(t *testing.T) {
	const words = "no cloud controller has lifted the taint"
	untilOutput(t, n.Node, "sleep 2; agent status", words)
	n.wantDoctorToSay(t, words)
	n.cluster.Kubectl(t, "taint", "node", n.Name, "node.cloudprovider.kubernetes.io/uninitialized-")
	n.wantCheck(t, "cloud-controller", "in-effect", "")
}

func (n followedNode) testDeleted(t *testing.T) {
	kubelet := n.MainPID(t, "kubelet")
	n.cluster.Kubectl(t, "delete", "node", n.Name)
	n.configure(t, "a: 5", usualTaints)
	n.startDaemon(t)
	untilOutput(t, n.Node, "systemctl show -p StatusText "+daemonUnit, "was deleted from the cluster")
	n.wantCheck(t, "registered", "not-in-effect", "`agent run` registers it again")
	if now := n.MainPID(t, "kubelet"); now != kubelet {
		t.Errorf("the daemon took kubelet from PID %s to %s", kubelet, now)
	}
	n.run(t)
	n.wantLabels(t, "a=5")
	n.awaitCondition(t, "True Applied", "")
}

func (n followedNode) testStoppedDaemon(t *testing.T) {
	n.Run(t, "systemctl", "enable", "--now", daemonUnit)
	n.wantCheck(t, "daemon", "in-effect", "")
	n.Run(t, "agent", "reset", "--yes")
	n.run(t)
	n.wantCheck(t, "daemon", "not-in-effect", "enabled but stopped")
}

func (n followedNode) testOutage(t *testing.T) {
	n.keepsKubelet(t)
	n.cluster.KillAPIServer()
	n.configure(t, "a: 6", usualTaints, "kubelet: {waitFor: healthy}")
	n.run(t)
	n.wantCheck(t, "labels", "unchecked", "cannot reach")
	n.wantCheck(t, "cluster-kubelet-config", "unchecked", "cannot reach")
}
