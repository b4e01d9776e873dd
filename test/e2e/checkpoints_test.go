//go:build linux

package e2e

import (
	"strings"
	"testing"

	"azure-node-agent/test/lab"
)

func TestManagerPoliciesChangeOnADrainedNode(t *testing.T) {
	t.Parallel()
	w := newWorker(t, lab.NodeOptions{})
	w.Boot(t)
	w.apply(t, "{}")
	w.cluster.WaitReady(t, w.Node)
	const static = `kubelet: {config: {cpuManagerPolicy: static, reservedSystemCPUs: "0", memoryManagerPolicy: Static,
  evictionHard: {memory.available: 50Mi}, reservedMemory: [{numaNode: 0, limits: {memory: 50Mi}}]`
	assertPolicies := func(cpu, memory string) {
		t.Helper()
		for file, policy := range map[string]string{"cpu_manager_state": cpu, "memory_manager_state": memory} {
			untilOutput(t, w.Node, "cat /var/lib/kubelet/"+file, `"policyName":"`+policy+`"`)
		}
		w.Run(t, "systemctl", "is-active", "kubelet")
	}

	pod := w.cluster.StartPod(t, w.Node, "sleep 3600")
	kubelet := w.MainPID(t, "kubelet")
	result := w.try(t, static+"}}\nfiles: [{path: /etc/example, content: x}]")
	if result.ExitCode != 2 || !strings.Contains(result.String(), "kubectl drain "+w.Name) ||
		!strings.Contains(result.String(), "step preflight") || !strings.Contains(result.String(), pod) {
		t.Errorf("want a refusal with advice, got %v", result)
	}
	if w.Exists(t, "/etc/example") || w.MainPID(t, "kubelet") != kubelet {
		t.Error("the refused run changed the node")
	}

	w.cluster.Kubectl(t, "drain", w.Name, "--ignore-daemonsets", "--force")
	result = w.try(t, static+"}, flags: {--client-ca-file: /none}}")
	if result.ExitCode != 34 || !strings.Contains(result.String(), "rolled back") {
		t.Errorf("want a rollback, got %v", result)
	}
	assertPolicies("none", "None")

	w.apply(t, static+"}}")
	assertPolicies("static", "Static")
	running := w.cluster.Kubectl(t, "get", "--raw", "/api/v1/nodes/"+w.Name+"/proxy/configz")
	if !strings.Contains(running, `"memory.available":"50Mi","nodefs.available":"10%"`) {
		t.Errorf("kubelet lost its default thresholds: %s", running)
	}
	if changes := w.apply(t, static+"}}").changes(); changes != nil {
		t.Errorf("a second run changed %q", changes)
	}
	w.apply(t, strings.ReplaceAll(static, "50Mi", "60Mi")+"}}")
	untilOutput(t, w.Node, "cat /var/lib/kubelet/memory_manager_state", `"systemReserved":62914560`)
	w.apply(t, "{}")
	assertPolicies("none", "None")
}
