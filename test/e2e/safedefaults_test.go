//go:build linux

package e2e

import (
	"strings"
	"testing"

	"azure-node-agent/test/lab"
)

// Each hook writes a line for each of its runs. The pause would let a kubelet that does not wait get ahead.
const bootHooks = `hooks:
  - name: early
    when: boot
    command: [sh, -c, 'sleep 1; echo early $(systemctl is-active kubelet) $OWN $FOR_EARLY $FOR_ONCE $PLAIN >>/root/ran']
    secretEnv: {OWN: {env: FOR_EARLY}}
  - name: late
    when: boot
    command: [sh, -c, 'echo late $(systemctl is-active kubelet) >>/root/ran']
    after: [kubelet]
  - name: once
    command: [sh, -c, 'echo once $OWN $FOR_EARLY >>/root/ran']
    secretEnv: {OWN: {env: FOR_ONCE}}
    after: [hook-late]
`

func TestSafeDefaults(t *testing.T) {
	t.Parallel()
	j := newJoiner(t, lab.NodeOptions{})
	j.Boot(t)
	const mine = "/home/azureuser/mine.yaml"
	j.Run(t, "useradd", "--create-home", "--uid", "4321", "azureuser")
	save := func(layer string) {
		j.WriteFile(t, mine, layer)
		j.Run(t, "chown", "azureuser:", mine)
	}
	// This is what sudo makes of `sudo agent run --config ./mine.yaml`.
	run := func(t *testing.T) lab.Result {
		return j.Exec(t, append([]string{"env", "--chdir=/home/azureuser", "SUDO_UID=4321",
			"FOR_EARLY=first-secret", "FOR_ONCE=second-secret", "PLAIN=plain",
			"agent", "run", "--config", lab.ConfigDir + "/config.d", "--config", "./mine.yaml"}, j.pasted()...)...)
	}
	apply := func(t *testing.T) string {
		t.Helper()
		result := run(t)
		if result.ExitCode != 0 {
			t.Fatalf("agent run: %v", result)
		}
		return result.String()
	}
	wantRuns := func(t *testing.T, want string) {
		t.Helper()
		if got := j.Shell(t, "cat /root/ran; rm /root/ran"); got != want {
			t.Errorf("the hooks wrote\n%swant\n%s", got, want)
		}
	}
	awaitShutdownLock := func(t *testing.T, seconds string) {
		t.Helper()
		untilOutput(t, j.Node, "systemd-inhibit --list", "kubelet")
		untilOutput(t, j.Node, "busctl get-property org.freedesktop.login1 /org/freedesktop/login1 "+
			"org.freedesktop.login1.Manager InhibitDelayMaxUSec", "t "+seconds+"000000\n")
		if j.Exists(t, "/etc/systemd/logind.conf.d/99-kubelet.conf") {
			t.Error("kubelet had to raise logind's limit itself, on its way to Ready")
		}
	}

	save(bootHooks)
	if said := apply(t); !strings.Contains(said, "the daemon takes no change from it") {
		t.Errorf("the run does not say what the daemon will do:\n%s", said)
	}
	j.cluster.WaitReady(t, j.Node)

	t.Run("CIS", j.assertMeetsCIS)

	t.Run("a hook gets only its own secrets, and a boot hook runs once in a boot", func(t *testing.T) {
		apply(t)
		wantRuns(t, "early inactive first-secret plain\nlate active\nonce second-secret\n")
	})

	t.Run("kubelet holds a shutdown back, for longer than unattended-upgrades allows too", func(t *testing.T) {
		awaitShutdownLock(t, "30")
		j.WriteFile(t, "/usr/lib/systemd/logind.conf.d/unattended-upgrades-logind-maxdelay.conf",
			"[Login]\nInhibitDelayMaxSec=30\n")
		save(bootHooks + "kubelet: {config: {shutdownGracePeriod: 2m}}\n")
		apply(t)
		awaitShutdownLock(t, "120")
	})

	t.Run("a config that every user can write is refused", func(t *testing.T) {
		j.Shell(t, "chown root: /home/azureuser; chmod 755 /home/azureuser; chmod 666 "+mine)
		assertPoolFailure(t, run(t), 2, "every user can write "+mine)
		j.Shell(t, "chown azureuser: /home/azureuser")
	})

	save("hooks: [{name: mine, when: boot, command: [touch, /root/taken]}]\nfiles: [{path: /root/taken}]\n")
	t.Run("boot hooks run in their place with no daemon", func(t *testing.T) {
		j.Reboot(t)
		wantRuns(t, "early inactive first-secret\nlate active\n")
	})

	t.Run("the daemon neither repeats them nor takes the user's change", func(t *testing.T) {
		j.Run(t, "systemctl", "enable", daemonUnit)
		j.Reboot(t)
		untilOutput(t, j.Node, "systemctl show -p StatusText "+daemonUnit, "last run succeeded")
		j.Run(t, "agent", "status", "--wait")
		wantRuns(t, "early inactive first-secret\nlate active\n")

		// It goes on following the sources that are root's.
		j.WriteFile(t, daemonLayer, "files: [{path: /root/followed}]")
		untilOutput(t, j.Node, "ls /root", "followed")
		if j.Exists(t, "/root/taken") {
			t.Error("the user's change was applied")
		}
	})

	t.Run("a boot hook's program must be root's alone", func(t *testing.T) {
		j.Run(t, "systemctl", "stop", daemonUnit)
		j.Run(t, "cp", "/bin/touch", "/home/azureuser/")
		save("hooks: [{name: mine, when: boot, command: [/home/azureuser/touch, /root/taken]}]")
		assertPoolFailure(t, run(t), 69, "user 4321 can change /home/azureuser/touch through /home/azureuser")
	})
}
