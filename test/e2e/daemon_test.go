//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/standin"
)

const (
	daemonUnit  = "azure-node-agent"
	daemonLayer = lab.ConfigDir + "/config.d/60-daemon.yaml"
)

// untilOutput waits for a shell script on the node to print some text.
func untilOutput(t *testing.T, node *lab.Node, script, want string) {
	t.Helper()
	lab.Eventually(t, fmt.Sprintf("%s prints %q", script, want), func() error {
		if result := node.Exec(t, "sh", "-c", script); !strings.Contains(result.Stdout+result.Stderr, want) {
			return fmt.Errorf("it printed %s", result)
		}
		return nil
	})
}

func TestDaemonKeepsANodeRight(t *testing.T) {
	t.Parallel()
	const cloudConfig = "/etc/kubernetes/azure.json"
	cluster := lab.Shared(t)
	node := cluster.NewWorker(t, lab.NodeOptions{Daemon: true})
	vault, address := serveVault(t, cluster, node)
	vault.SetSecret("sp", "first-secret")
	node.WriteFile(t, lab.ConfigDir+"/vault.crt", string(vault.CAPEM()))
	node.WriteFile(t, lab.ConfigDir+"/config.d/50-vault.yaml", fmt.Sprintf(`
trustedCAs: [{file: ../vault.crt}]
keyVault: {allowedHosts: [%s]}
cloudProvider:
  config: {useManagedIdentityExtension: false, aadClientId: id, aadClientSecret: {keyVault: "https://%s/secrets/sp"}}
daemon: {metricsFile: /run/agent.prom}
`, lab.HostIP, address))
	node.Boot(t)
	cluster.WaitReady(t, node)
	node.Run(t, "agent", "status", "--wait")
	pod := cluster.StartPod(t, node, "sleep 3600")
	container := func() string {
		return cluster.Kubectl(t, "get", "pod", pod, "-o", "jsonpath={.status.containerStatuses[0].containerID}")
	}
	firstContainer, kubelet := container(), node.MainPID(t, "kubelet")
	unitStatus := "systemctl show -p StatusText " + daemonUnit

	t.Run("drift is reported, then repaired", func(t *testing.T) {
		node.Run(t, "rm", cloudConfig)
		untilOutput(t, node, "cat /run/agent.prom", "azure_node_agent_drift 1\n")
		untilOutput(t, node, unitStatus, "drift: 1")
		untilOutput(t, node, "agent status", "drift: a repair would create file "+cloudConfig)
		if node.Exists(t, cloudConfig) {
			t.Error("drift was repaired by default")
		}
		node.WriteFile(t, daemonLayer, "daemon: {repairDrift: true}")
		untilOutput(t, node, "cat "+cloudConfig, "first-secret")
		for _, damage := range []string{"rm ", ": > "} {
			node.Shell(t, damage+cloudConfig)
			untilOutput(t, node, "cat "+cloudConfig, "first-secret")
		}
	})

	t.Run("a rotated secret arrives and restarts nothing", func(t *testing.T) {
		vault.SetSecret("sp", "second-secret")
		node.Run(t, "systemctl", "reload", daemonUnit)
		untilOutput(t, node, "cat "+cloudConfig, "second-secret")
		node.Run(t, "agent", "status", "--wait")
		if now := node.MainPID(t, "kubelet"); now != kubelet {
			t.Errorf("kubelet went from PID %s to %s", kubelet, now)
		}
	})

	t.Run("a setting that kills kubelet is rolled back once", func(t *testing.T) {
		node.WriteFile(t, daemonLayer, "kubelet: {flags: {--client-ca-file: /nonsense}}")
		untilOutput(t, node, "agent status", "the change was rolled back")
		untilOutput(t, node, "agent status; echo exit $?", "exit 34")
		restored := node.MainPID(t, "kubelet")
		node.Run(t, "systemctl", "reload", daemonUnit)
		untilOutput(t, node, "agent status", "is not tried again")
		if now := node.MainPID(t, "kubelet"); now != restored || now == "0" {
			t.Errorf("kubelet went from PID %s to %s", restored, now)
		}
		if console := node.Console(t); !strings.Contains(console, "azure-node-agent: daemon failed: step kubelet") {
			t.Errorf("the console lacks the failure:\n%s", console)
		}
		events := cluster.Kubectl(t, "get", "events",
			"--field-selector", "reason=ProvisioningFailed,involvedObject.name="+node.Name)
		if !strings.Contains(events, "rolled back") {
			t.Errorf("the Node's events are %s", events)
		}
		cluster.WaitReady(t, node)
		if out := cluster.RunPod(t, node, "echo alive"); !strings.Contains(out, "alive") || container() != firstContainer {
			t.Errorf("a new pod printed %q, and the old one's container went from %s to %s", out, firstContainer, container())
		}
		node.Run(t, "rm", daemonLayer)
	})

	t.Run("kubelet starts with IMDS and Key Vault down", func(t *testing.T) {
		node.IMDS.Fail(standin.Fault{Status: http.StatusServiceUnavailable, Times: standin.Forever})
		vault.SetFirewall(true)
		node.Reboot(t)
		cluster.WaitReady(t, node)
	})
}

func TestAClonedDiskJoinsAsANewNodeAndResets(t *testing.T) {
	t.Parallel()
	cluster := lab.Shared(t)
	join := cluster.JoinCommand(t)
	node := cluster.NewAgentNode(t, lab.NodeOptions{Daemon: true})
	node.Boot(t)
	untilOutput(t, node, "systemctl show -p StatusText "+daemonUnit, "waiting for a config")
	node.WriteFile(t, lab.ConfigDir+"/config.yaml", fmt.Sprintf(`
apiVersion: azure-node-agent/v1
kind: NodeConfig
discovery: {bootstrapToken: {apiServerEndpoint: %q, token: %q, caCertHashes: [%q]}}
`, join[2], join[4], join[6]))
	cluster.WaitReady(t, node)
	node.Run(t, "agent", "status", "--wait")
	const clientCert = "/var/lib/kubelet/pki/kubelet-client-current.pem"
	oldIdentity := node.ReadFile(t, clientCert)
	node.Run(t, "systemctl", "disable", daemonUnit)
	node.Stop(t)

	clone := node.Clone(t)
	clone.Boot(t)
	untilOutput(t, clone, "journalctl -u kubelet", "Control process exited")
	if journal := clone.Journal(t, "kubelet"); strings.Contains(journal, "Kubelet version") {
		t.Fatalf("kubelet started with the old VM's identity:\n%s", journal)
	}
	clone.Run(t, "systemctl", "start", daemonUnit)
	cluster.WaitReady(t, clone)
	clone.Run(t, "agent", "status", "--wait")
	holders := clone.Exec(t, "grep", "-rlF", "--", strings.Split(oldIdentity, "\n")[4],
		"/var/lib/kubelet", "/var/lib/azure-node-agent")
	if holders.Stdout != "" {
		t.Errorf("the old VM's certificate is in %s", holders.Stdout)
	}

	clone.Run(t, "agent", "reset", "--yes")
	left := clone.Shell(t, `find /etc/kubernetes /var/lib/kubelet/pki /var/lib/kubelet/*config* \
		/var/lib/azure-node-agent /etc/default/kubelet /etc/systemd/system \
		-path '*[ka][uz][bu]*' ! -type d 2>/dev/null || true`)
	if strings.TrimSpace(left) != "/var/lib/azure-node-agent/lock" || clone.MainPID(t, "kubelet") != "0" {
		t.Errorf("after a reset, kubelet has PID %s and these are left:\n%s", clone.MainPID(t, "kubelet"), left)
	}
}
