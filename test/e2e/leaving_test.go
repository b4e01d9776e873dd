//go:build linux

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/test/lab"
)

// leaver is a node that is reset, and joins again.
type leaver struct {
	worker
	// guarded is a pod with a disruption budget of the same name.
	guarded string
}

func TestLeaving(t *testing.T) {
	t.Parallel()
	n := &leaver{worker: newWorker(t, lab.NodeOptions{})}
	n.Boot(t)
	n.Run(t, "agent", "run")
	n.cluster.WaitReady(t, n.Node)
	n.startStayingPod(t)
	n.startGuardedPod(t)

	for _, stage := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"folders do not move under pods", n.testFoldersStay},
		{"a dry run", n.testDryReset},
		{"a budget holds the reset up", n.testHeldReset},
		{"a reset", n.testReset},
		{"joining again lifts the cordon", n.testRejoin},
		{"without a drain", n.testNoDrain},
		{"without the API server", n.testNoAPIServer},
	} {
		if !t.Run(stage.name, stage.run) {
			return
		}
	}
}

// stayingPod is static, so a drain leaves it. Its subPath has kubelet mount the host's data in the pod's folder.
const stayingPod = `
apiVersion: v1
kind: Pod
metadata: {name: staying}
spec:
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
  volumes: [{name: data, hostPath: {path: /srv}}, {name: memory, emptyDir: {medium: Memory}}]
  containers:
    - name: main
      image: %s
      imagePullPolicy: Never
      volumeMounts: [{name: data, mountPath: /data, subPath: data}, {name: memory, mountPath: /memory}]
      command:
        - /bin/busybox
        - sh
        - -c
        - trap 'echo asked >/data/ended; exit' TERM; echo precious >/data/file; /bin/busybox sleep 3600 & wait
`

func (n *leaver) startStayingPod(t *testing.T) {
	t.Helper()
	// A CSI driver stages a disk in such a place.
	n.Shell(t, `staged=/var/lib/kubelet/plugins/kubernetes.io/csi/example/1/globalmount
		mkdir -p /srv/data $staged; mount --bind /srv/data $staged`)
	n.WriteFile(t, "/etc/kubernetes/manifests/staying.yaml", fmt.Sprintf(stayingPod, lab.BusyboxImage))
	untilOutput(t, n.Node, "cat /srv/data/file", "precious")
}

func (n *leaver) startGuardedPod(t *testing.T) {
	t.Helper()
	n.guarded = n.cluster.StartPod(t, n.Node, "/bin/busybox sleep 3600")
	n.cluster.Kubectl(t, "label", "pod", n.guarded, "guarded="+n.guarded)
	n.cluster.Kubectl(t, "create", "pdb", n.guarded, "--selector=guarded="+n.guarded, "--min-available=1")
}

func (n *leaver) testFoldersStay(t *testing.T) {
	before := n.MainPID(t, "kubelet") + n.MainPID(t, "containerd") + n.mounts(t)
	n.WriteFile(t, daemonLayer, "localDisks: {use: [containerd, pods]}")
	n.Run(t, "agent", "run")
	if now := n.MainPID(t, "kubelet") + n.MainPID(t, "containerd") + n.mounts(t); now != before {
		t.Errorf("the services and mounts were\n%s\nand are\n%s", before, now)
	}
	if status := n.Exec(t, "agent", "status"); !strings.Contains(status.Stdout, "move at the next boot") {
		t.Errorf("the status does not say when they move: %v", status)
	}
	n.Run(t, "agent", "run", "--dry-run", "--exit-code")
}

func (n *leaver) testDryReset(t *testing.T) {
	var changes []string
	n.assertUntouchedBy(t, "a dry run", func() {
		changes = parseWorkerReport(t, n.Run(t, "agent", "reset", "--dry-run", "--output=json")).changes()
	})
	for _, want := range []string{"drain node " + n.Name, "stop 2 pods", "unmount 3 volumes"} {
		if !slices.ContainsFunc(changes, func(change string) bool { return strings.HasSuffix(change, want) }) {
			t.Errorf("want %q among %q", want, changes)
		}
	}
	n.wantCordon(t, "")
}

func (n *leaver) testHeldReset(t *testing.T) {
	kubelet := n.MainPID(t, "kubelet")
	var result lab.Result
	briefly(2*time.Second, func(timeout string) bool {
		result = n.Exec(t, "agent", "reset", "--yes", "--timeout", timeout)
		return strings.Contains(result.Stderr, "not drained in time")
	})
	if result.ExitCode != int(fault.Drain) || !strings.Contains(result.Stderr, "default/"+n.guarded) ||
		!strings.Contains(result.Stderr, "--no-drain") || strings.Contains(result.Stdout, "kubectl delete") {
		t.Errorf("want the pod and the way out: %v", result)
	}
	if n.MainPID(t, "kubelet") != kubelet || !n.hasPod(t, n.guarded) {
		t.Error("kubelet or the pod is gone")
	}
	n.wantCordon(t, "")
	n.Run(t, "agent", "run", "--dry-run", "--exit-code")
}

func (n *leaver) testReset(t *testing.T) {
	n.cluster.Kubectl(t, "delete", "pdb", n.guarded)
	printed := n.Run(t, "agent", "reset", "--yes")
	if !strings.HasSuffix(strings.TrimSpace(printed), "kubectl delete node "+n.Name) {
		t.Errorf("the last line does not delete the Node:\n%s", printed)
	}
	if n.hasPod(t, n.guarded) {
		t.Error("the pod was not evicted")
	}
	n.wantCordon(t, "true")
	n.wantEmpty(t)
	if got := n.Shell(t, "cat /srv/data/file /srv/data/ended"); got != "precious\nasked\n" {
		t.Errorf("want the volume's data, and word that its pod was asked to end: %q", got)
	}
	if again := parseWorkerReport(t, n.Run(t, "agent", "reset", "--yes", "--output=json")); again.Changed {
		t.Errorf("a second reset made %q", again.changes())
	}
}

func (n *leaver) testRejoin(t *testing.T) {
	// As if the reset had come in the node's turn.
	n.cluster.Kubectl(t, "annotate", "node", n.Name, "--overwrite", "azure-node-agent/cordon=reset, rollout")
	n.Shell(t, "rm "+daemonLayer+" /srv/data/file; agent run")
	n.wantCordon(t, "")
	untilOutput(t, n.Node, "cat /srv/data/file", "precious")
	n.startGuardedPod(t)
}

func (n *leaver) testNoDrain(t *testing.T) {
	// The pod ignores SIGTERM, so this also waits out the grace period.
	n.Run(t, "agent", "reset", "--yes", "--no-drain")
	if !n.hasPod(t, n.guarded) {
		t.Error("the pod was evicted")
	}
	n.wantCordon(t, "")
	n.wantEmpty(t)
}

func (n *leaver) testNoAPIServer(t *testing.T) {
	n.cluster.Kubectl(t, "delete", "pod", n.guarded, "--force")
	n.Shell(t, "rm /srv/data/file; agent run")
	untilOutput(t, n.Node, "cat /srv/data/file", "precious")
	n.Run(t, "ip", "route", "add", "unreachable", lab.HostIP)
	result := n.Exec(t, "agent", "reset", "--yes")
	if result.ExitCode != 0 || !strings.Contains(result.Stdout+result.Stderr, "without a drain") {
		t.Errorf("want a warning, and no failure: %v", result)
	}
	n.wantEmpty(t)
}

func (n *leaver) hasPod(t *testing.T, name string) bool {
	t.Helper()
	return n.cluster.Kubectl(t, "get", "pod", name, "--ignore-not-found", "--output=name") != ""
}

func (n *leaver) wantCordon(t *testing.T, want string) {
	t.Helper()
	if got := n.cluster.Kubectl(t, "get", "node", n.Name, "--output=jsonpath={.spec.unschedulable}"); got != want {
		t.Errorf("unschedulable is %q, want %q", got, want)
	}
}

func (n *leaver) mounts(t *testing.T) string {
	t.Helper()
	return n.Shell(t, "grep -E ' /(var/lib/kubelet|run/containerd|run/netns)/' /proc/mounts || true")
}

func (n *leaver) wantEmpty(t *testing.T) {
	t.Helper()
	left := n.mounts(t) + n.Shell(t, `ctr --namespace k8s.io containers list --quiet
		grep -l busybox /proc/[0-9]*/comm 2>/dev/null || true
		find /etc/systemd/system -name '*-disks*'`)
	if strings.TrimSpace(left) != "" {
		t.Errorf("the reset has left:\n%s", left)
	}
}
