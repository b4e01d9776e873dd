//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/standin"
)

const (
	vaultFile   = "/etc/example/secret"
	goodLayer   = "kubelet: {flags: {--max-pods: '40'}}\n"
	deadlyLayer = "kubelet: {flags: {--client-ca-file: /nonsense}}\n"
)

// changingNode has joined by a pasted command, runs the daemon, and keeps a secret of a vault in vaultFile.
type changingNode struct {
	*joiner
	vault        *standin.KeyVault
	vaultAddress string
}

func newChangingNode(t *testing.T) changingNode {
	t.Helper()
	n := changingNode{joiner: newJoiner(t, lab.NodeOptions{Daemon: true})}
	n.vault, n.vaultAddress = serveVault(t, n.cluster, n.Node)
	n.vault.SetSecret("example", "the-first-value")
	n.WriteFile(t, lab.ConfigDir+"/config.d/50-vault.yaml", fmt.Sprintf(`
trustedCAs: [%q]
keyVault: {allowedHosts: [%s]}
files: [{path: %s, secret: {keyVault: "https://%s/secrets/example"}}]
`, n.vault.CAPEM(), lab.HostIP, vaultFile, n.vaultAddress))
	// A test can have a script run once, at the moment when kubelet has stopped.
	n.WriteFile(t, "/etc/systemd/system/kubelet.service.d/99-test.conf",
		"[Service]\nExecStopPost=-/bin/sh -c 'mv /run/at-stop /run/stopped && sh /run/stopped'\n")
	n.Boot(t)
	return n
}

// applyNow is a run that succeeds, whether or not the daemon gets to the layer first.
func (n changingNode) applyNow(t *testing.T, layer string) {
	t.Helper()
	n.WriteFile(t, daemonLayer, layer)
	n.run(t, n.pasted()...)
}

// runWith is a run by hand, which may fail. Its process ID is in /run/run.pid.
func (n changingNode) runWith(t *testing.T, layer string) lab.Result {
	t.Helper()
	n.WriteFile(t, daemonLayer, layer)
	return n.Exec(t, append([]string{"sh", "-c", `echo $$ >/run/run.pid; exec agent run "$@"`, "sh"}, n.pasted()...)...)
}

// withoutDaemon lasts until the test ends, and then puts the good config back.
func (n changingNode) withoutDaemon(t *testing.T) {
	t.Helper()
	n.Run(t, "systemctl", "stop", daemonUnit)
	t.Cleanup(func() {
		n.applyNow(t, goodLayer)
		n.Run(t, "systemctl", "start", daemonUnit)
	})
}

func (n changingNode) assertKubeletRunsTheGoodConfig(t *testing.T) {
	t.Helper()
	untilOutput(t, n.Node, "busybox wget -qO- http://127.0.0.1:10248/healthz | sed 's/^ok$/healthy/'", "healthy")
	settings := strings.Join(n.kubeletArgs(t), " ") + " "
	if !strings.Contains(settings, " --max-pods=40 ") || strings.Contains(settings, "nonsense") {
		t.Errorf("kubelet runs as %s", settings)
	}
}

// rotate waits until the daemon has written the new value, and its run has ended.
func (n changingNode) rotate(t *testing.T, value string) {
	t.Helper()
	n.vault.SetSecret("example", value)
	n.Run(t, "systemctl", "reload", daemonUnit)
	untilOutput(t, n.Node, "cat "+vaultFile, value)
	n.awaitIdle(t)
}

// awaitIdle returns once no run is under way, however the last one ended.
func (n changingNode) awaitIdle(t *testing.T) {
	t.Helper()
	n.Run(t, "flock", "--shared", "/var/lib/azure-node-agent/lock", "true")
}

func (n changingNode) isRunning(t *testing.T, commandLine string) bool {
	t.Helper()
	return n.Exec(t, "pgrep", "--full", "--exact", commandLine).ExitCode == 0
}

func (n changingNode) trusts(t *testing.T, authority string) bool {
	t.Helper()
	return strings.Contains(n.ReadFile(t, "/etc/ssl/certs/ca-certificates.crt"), authority)
}
