//go:build linux

package e2e

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"azure-node-agent/test/lab"
)

// The stages share one node. Each finds it on goodLayer with the daemon running, and leaves it so.
func TestChangesEndWhole(t *testing.T) {
	t.Parallel()
	n := newChangingNode(t)
	for _, stage := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"the daemon follows a pasted join and keeps no token", n.testPastedJoin},
		{"a daemon that restarts as kubelet stops rolls back", n.testRestartedDaemon},
		{"a run that is killed as kubelet stops is rolled back by the next", n.testKilledRun},
		{"a misspelt sysctl changes nothing", n.testMisspeltSysctl},
		{"a rotation after a rollback keeps the good config", n.testRotationAfterRollback},
		{"an automatic rollback keeps the new secret", n.testRotationWithBadConfig},
		{"a CA is distrusted when dropped or rolled back", n.testDistrust},
		{"no line of a secret that a hook prints is shown", n.testTracedSecret},
		{"the hook of a killed run overlaps no other", n.testKilledHook},
		{"a stuck hook gives way to a corrected config", n.testStuckUntilCorrected},
		{"a stuck hook gives way to a rollback", n.testStuckUntilRollback},
		{"a stuck hook gives way to a reset, which distrusts the CA", n.testStuckUntilReset},
	} {
		if !t.Run(stage.name, stage.run) {
			return
		}
	}
}

func (n changingNode) testPastedJoin(t *testing.T) {
	n.run(t, n.pasted()...)
	n.assertJoined(t)
	n.deleteToken(t)
	n.WriteFile(t, daemonLayer, goodLayer)
	n.cluster.Kubectl(t, "wait", "node/"+n.Name, "--for=jsonpath={.status.capacity.pods}=40", "--timeout=2m")
	n.rotate(t, "a-value-after-the-join")
	n.Run(t, "agent", "status", "--wait")
	n.assertJoined(t)
}

func (n changingNode) testRestartedDaemon(t *testing.T) {
	before := n.MainPID(t, daemonUnit)
	n.WriteFile(t, "/run/at-stop", "systemctl restart --no-block "+daemonUnit)
	n.WriteFile(t, daemonLayer, deadlyLayer)
	untilOutput(t, n.Node, "agent status; echo exit $?", "exit 34")
	untilOutput(t, n.Node, "agent status", "the change was rolled back")
	n.assertKubeletRunsTheGoodConfig(t)
	if n.MainPID(t, daemonUnit) == before {
		t.Error("the daemon was not restarted")
	}
	n.applyNow(t, goodLayer)
}

func (n changingNode) testKilledRun(t *testing.T) {
	n.withoutDaemon(t)
	n.WriteFile(t, "/run/at-stop", "kill -KILL $(cat /run/run.pid)")
	if result := n.runWith(t, deadlyLayer); n.savedReport(t).Result != "running" {
		t.Fatalf("the run was not killed: %v", result)
	}
	if result := n.runWith(t, deadlyLayer); result.ExitCode != 34 || !strings.Contains(result.String(), "rolled back") {
		t.Errorf("want exit 34 and a rollback, got %v", result)
	}
	n.assertKubeletRunsTheGoodConfig(t)
}

func (n changingNode) testMisspeltSysctl(t *testing.T) {
	n.withoutDaemon(t)
	state := func() string {
		return n.Shell(t, "grep -r '' /etc/example /etc/sysctl.d /etc/default | sort") + n.MainPID(t, "kubelet")
	}
	before := state()
	result := n.runWith(t, goodLayer+"sysctls: {net.core.somaxcon: 1}\nfiles: [{path: /etc/example/other, content: x}]")
	if after := state(); result.ExitCode != 103 || after != before {
		t.Errorf("want exit 103 and no change, got %v\nbefore:\n%s\nafter:\n%s", result, before, after)
	}
}

func (n changingNode) testRotationAfterRollback(t *testing.T) {
	n.WriteFile(t, daemonLayer, "kubelet: {flags: {--max-pods: '1'}}")
	untilOutput(t, n.Node, "cat /etc/default/kubelet", "--max-pods=1 ")
	n.Run(t, "agent", "status", "--wait")
	n.Run(t, "agent", "rollback")
	kubelet := n.MainPID(t, "kubelet")
	n.rotate(t, "a-value-after-a-rollback")
	n.assertKubeletRunsTheGoodConfig(t)
	if now := n.MainPID(t, "kubelet"); now != kubelet {
		t.Errorf("kubelet went from PID %s to %s", kubelet, now)
	}
	n.applyNow(t, goodLayer)
}

func (n changingNode) testRotationWithBadConfig(t *testing.T) {
	const value = "a-value-that-came-with-a-bad-config"
	n.vault.SetSecret("example", value)
	n.WriteFile(t, daemonLayer, deadlyLayer)
	untilOutput(t, n.Node, "agent status", "the change was rolled back")
	n.awaitIdle(t)
	if got := n.ReadFile(t, vaultFile); got != value {
		t.Errorf("after the rollback the secret is %q", got)
	}
	n.rotate(t, "a-value-after-an-automatic-rollback")
	n.assertKubeletRunsTheGoodConfig(t)
	n.applyNow(t, goodLayer)
}

func (n changingNode) testDistrust(t *testing.T) {
	n.withoutDaemon(t)
	authority := lab.NewAuthority(t).CA
	for how, remove := range map[string]func(){
		"dropped":     func() { n.applyNow(t, goodLayer) },
		"rolled back": func() { n.Run(t, "agent", "rollback") },
	} {
		n.applyNow(t, goodLayer+fmt.Sprintf("trustedCAs: [%q, %q]", n.vault.CAPEM(), authority))
		if !n.trusts(t, authority) {
			t.Fatal("the CA is not trusted")
		}
		if remove(); n.trusts(t, authority) || !n.trusts(t, string(n.vault.CAPEM())) {
			t.Errorf("want the CA that was %s gone from the bundle, and the vault's still there", how)
		}
	}
}

func (n changingNode) testTracedSecret(t *testing.T) {
	values := []string{rand.Text(), rand.Text(), rand.Text()}
	n.rotate(t, fmt.Sprintf("USER=%s\nexport PASSWORD='%s'\nTOKEN=\"%s\"\n", values[0], values[1], values[2]))
	layer := goodLayer + "hooks: [{name: traced, command: [sh, -exc, '. " + vaultFile + "; false']}]"
	n.WriteFile(t, daemonLayer, layer)
	const failure = "step hook-traced"
	var events string
	lab.Eventually(t, "the daemon's Event", func() error {
		events = n.cluster.Kubectl(t, "get", "events", "--output=yaml", "--field-selector=involvedObject.name="+n.Name)
		if !strings.Contains(events, failure) {
			return fmt.Errorf("the events are %s", events)
		}
		return nil
	})
	for where, text := range map[string]string{
		"Event":   events,
		"error":   n.runWith(t, layer).String(),
		"console": n.Console(t),
		"journal": n.Shell(t, "journalctl --sync; journalctl --all --output=export"),
		"bundle":  n.Shell(t, "cd $(mktemp -d); agent bundle >&2; tar -xzOf *.tar.gz"),
	} {
		if !strings.Contains(text, failure) || !strings.Contains(text, "+ false") {
			t.Errorf("the %s lacks the hook's failure and its trace", where)
		}
		for _, value := range values {
			if at := strings.Index(text, value); at >= 0 {
				t.Errorf("the %s shows the secret: %s", where, text[max(0, at-200):at+len(value)])
			}
		}
	}
	n.applyNow(t, goodLayer)
}

func (n changingNode) testKilledHook(t *testing.T) {
	n.withoutDaemon(t)
	// The first copy has the run killed while a child holds the lock. The second needs the lock.
	n.WriteFile(t, "/run/hook", `exec 9>/run/hook.lock; flock --nonblock 9
		if mkdir /run/tried; then sleep 301 & agent status >/dev/null || true; kill -KILL $PPID; wait; fi
		sleep 302 >/dev/null 2>&1 &`)
	layer := goodLayer + "hooks: [{name: killed, command: [sh, -e, /run/hook]}]"
	if result := n.runWith(t, layer); n.savedReport(t).Result != "running" {
		t.Fatalf("the run was not killed: %v", result)
	}
	if result := n.runWith(t, layer); result.ExitCode != 0 || n.isRunning(t, "sleep 301") {
		t.Errorf("the first copy lived on: %v", result)
	}
	if !n.isRunning(t, "sleep 302") {
		t.Error("the daemon that the second copy started is gone")
	}
}

// whileStuck calls end while the daemon is in a hook that would outlast the test.
func (n changingNode) whileStuck(t *testing.T, end func()) {
	t.Helper()
	n.WriteFile(t, daemonLayer, goodLayer+"hooks: [{name: stuck, timeout: 2h, command: [sleep, 1h]}]")
	untilOutput(t, n.Node, "pgrep --list-full sleep", "sleep 1h")
	if end(); n.isRunning(t, "sleep 1h") {
		t.Error("the hook still runs")
	}
}

func (n changingNode) testStuckUntilCorrected(t *testing.T) {
	n.whileStuck(t, func() {
		n.WriteFile(t, daemonLayer, goodLayer+"hooks: [{name: stuck, command: [touch, /run/corrected]}]")
		untilOutput(t, n.Node, "find /run -maxdepth 1", "/run/corrected")
		n.Run(t, "agent", "status", "--wait")
	})
	n.applyNow(t, goodLayer)
}

func (n changingNode) testStuckUntilRollback(t *testing.T) {
	n.whileStuck(t, func() {
		n.Run(t, "agent", "rollback")
		n.rotate(t, "a-value-after-a-stuck-run")
	})
	n.assertKubeletRunsTheGoodConfig(t)
	n.applyNow(t, goodLayer)
}

func (n changingNode) testStuckUntilReset(t *testing.T) {
	n.whileStuck(t, func() { n.Run(t, "agent", "reset", "--yes") })
	if n.MainPID(t, "kubelet") != "0" || n.Exists(t, vaultFile) || n.trusts(t, string(n.vault.CAPEM())) {
		t.Error("want kubelet stopped, the secret gone and the vault's CA out of the bundle")
	}
}
