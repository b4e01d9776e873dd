//go:build linux

package e2e

import (
	"flag"
	"strings"
	"testing"

	"azure-node-agent/test/lab"
)

var allJoins = flag.Bool("all-joins", false, "hold every input against kubeadm join, not only the quick ones")

func TestSameNodeAsKubeadm(t *testing.T) {
	t.Parallel()
	for _, input := range joinInputs {
		if !input.quick && !*allJoins {
			continue
		}
		t.Run(input.name, func(t *testing.T) {
			t.Parallel()
			joinTwins(t, input).assertRepeats(t)
		})
	}
}

// assertRepeats runs the agent with no arguments, which must find the node as the join meant it.
func (n twin) assertRepeats(t *testing.T) {
	t.Helper()
	if report := n.run(t); report.Changed {
		t.Errorf("`agent run` after the join changed %q", report.changes())
	}
}

// The subtests follow one node's life.
func TestSameNodeAsKubeadmUnderClusterAPI(t *testing.T) {
	t.Parallel()
	n := joinTwins(t, clusterAPIInput)
	assertAzureJSONStays := func(t *testing.T) {
		t.Helper()
		if got := n.ReadFile(t, "/etc/kubernetes/azure.json"); got != clusterAPIAzureJSON {
			t.Errorf("azure.json is now %s", got)
		}
	}
	assertAzureJSONStays(t)

	t.Run("it needs neither /run nor the token after a reboot", func(t *testing.T) {
		n.cluster.Kubectl(t, "taint", "node", n.nodeName(), "node.cluster.x-k8s.io/uninitialized-",
			"node.cloudprovider.kubernetes.io/uninitialized-")
		holders := n.Exec(t, "grep", "-rl", n.token, "/var/lib/azure-node-agent", "/etc", "/var/lib/kubelet")
		if holders.Stdout != "" {
			t.Errorf("the token is still in %s", holders.Stdout)
		}
		n.deleteToken(t)
		n.Shell(t, "touch /etc/cloud/cloud-init.disabled; echo damaged >/var/lib/kubelet/config.yaml")
		n.Reboot(t)
		untilOutput(t, n.Node, "cat /var/lib/kubelet/config.yaml", "KubeletConfiguration")
		n.assertRepeats(t)
		if status := n.Run(t, "agent", "status"); strings.Contains(status, "kubectl taint") {
			t.Errorf("the agent wants the lifted taint back:\n%s", status)
		}
	})

	t.Run("upgrade node takes new patches", func(t *testing.T) {
		n.WriteFile(t, "/etc/patches/kubeletconfiguration.yaml", "maxPods: 12")
		n.Run(t, "kubeadm", "upgrade", "node", "--patches", "/etc/patches", "--certificate-renewal=false")
		if got := n.outcome(t)["kubelet.maxPods"]; got != "12" {
			t.Errorf("maxPods is %s", got)
		}
	})

	t.Run("other commands are the real kubeadm's", func(t *testing.T) {
		if got := n.Run(t, "kubeadm", "version", "-o", "short"); got != "v"+lab.KubernetesVersion+"\n" {
			t.Errorf("kubeadm version prints %q", got)
		}
	})

	t.Run("a reset lets it join again", func(t *testing.T) {
		n.Run(t, "kubeadm", "reset", "--force")
		if n.Exists(t, kubeletClientPEM) {
			t.Error("kubelet's certificate is still there")
		}
		assertAzureJSONStays(t)
		n.cluster.Kubectl(t, "delete", "node", n.nodeName())
		n.newToken(t)
		n.Run(t, append([]string{"kubeadm", "join"}, n.pasted()...)...)
		if node := n.cluster.WaitReady(t, n.Node); node.Status.Allocatable.Pods().Value() != 110 {
			t.Errorf("the earlier join's patch still counts: %v", node.Status.Allocatable)
		}
	})
}
