//go:build linux

package e2e

import (
	"strings"
	"testing"

	"azure-node-agent/test/lab"
)

// trouble is something wrong with the machine that a run meets.
type trouble struct {
	name string
	// cause and repair are shell scripts. meanwhile is one for the middle of the run.
	cause, meanwhile, repair string
	// outwaits is set if the run would wait for systemd to come back.
	outwaits bool
	// code is 0 if the run succeeds regardless.
	code    int
	message string
	// updateOnly saves time where a first run goes the same way.
	updateOnly bool
}

const (
	stopBus  = "systemctl stop dbus.socket dbus.service"
	startBus = "systemctl start dbus.socket dbus.service"
)

func fillDisk(dir string) string { return "! cat /dev/zero >" + dir + "/filler" }

// hitStartLimits leaves both units refusing to start. more is added to containerd's unit.
func hitStartLimits(more string) string {
	return `cd /run/systemd/system
		printf '[Unit]\nStartLimitIntervalSec=1h\nStartLimitBurst=1\n' |
			tee kubelet.service.d/zz-limit.conf >containerd.service.d/zz-limit.conf
		printf '` + more + `' >>containerd.service.d/zz-limit.conf
		systemctl daemon-reload
		for unit in containerd kubelet; do
			systemctl restart $unit || true
			if systemctl restart $unit || systemctl start $unit || ! systemctl is-failed $unit; then exit 1; fi
		done`
}

const liftStartLimits = "rm /run/systemd/system/*.service.d/zz-limit.conf; systemctl daemon-reload"

var troubles = []trouble{
	{
		name: "the disk for Kubernetes is full", cause: fillDisk("/etc/kubernetes"), repair: "rm /etc/kubernetes/filler",
		code: 70, message: `/etc/kubernetes/.*no space left.*\n  free some space`,
	},
	{
		name: "the state's disk is full", cause: fillDisk(badStateDir), repair: "rm " + badStateDir + "/filler",
		code: 70, message: badStateDir + `/.*no space left.*\n  free some space`,
	},
	{
		name:   "etc is read-only",
		cause:  "mount -o remount,bind,ro /etc; mount -o remount,bind,ro /etc/kubernetes",
		repair: "mount -o remount,bind,rw /etc; mount -o remount,bind,rw /etc/kubernetes",
		code:   70, message: `/etc/.*read-only file system.*\n  mount`,
	},
	{name: "kubelet and containerd have hit their start limits", cause: hitStartLimits(""), repair: liftStartLimits},
	{
		name:   "containerd is at its start limit for a reason",
		cause:  hitStartLimits(`[Service]\nExecStartPre=/bin/sh -c "echo the snapshotter is broken; exit 1"\n`),
		repair: liftStartLimits,
		code:   4, message: "cannot start containerd.*the snapshotter is broken", updateOnly: true,
	},
	{
		name:  "the bus daemon is gone, and systemd re-executes mid-run",
		cause: stopBus, meanwhile: "systemctl daemon-reexec", repair: startBus,
	},
	{name: "the bus daemon goes mid-run", meanwhile: stopBus, repair: startBus, updateOnly: true},
	{
		name: "systemd's socket is gone", cause: "rm /run/systemd/private", repair: "systemctl daemon-reexec", outwaits: true,
		code: 4, message: `cannot reach .*systemd, over D-Bus.*\n  run .systemctl daemon-reexec`, updateOnly: true,
	},
	{
		name: "SIGTERM mid-run", meanwhile: `kill $agent
			while kill -0 $agent && ! grep -q '"name":"rollback"' ` + badStateDir + `/report.json; do sleep 0.02; done 2>&-`,
		code: 143, message: "stopped by a signal",
	},
}

// One node meets each trouble in a first run and in an update, and is then put right.
func TestBadMachines(t *testing.T) {
	t.Parallel()
	m := &badMachine{worker: newWorker(t, lab.NodeOptions{UpstreamUnit: true})}
	m.Boot(t)
	m.Shell(t, badMachineSetUp)
	// Each subtest leaves the node to the next, so none runs after a failure.
	step := func(name string, test func(*testing.T)) {
		if !t.Run(name, test) {
			t.FailNow()
		}
	}
	for _, trouble := range troubles {
		if !trouble.updateOnly {
			step(trouble.name+", first run", func(t *testing.T) {
				m.Run(t, "agent", "reset", "--yes")
				m.meet(t, trouble)
			})
		}
		step(trouble.name+", update", func(t *testing.T) { m.meet(t, trouble) })
	}
	step("systemd is stuck", m.testStuckSystemd)
	step("two runs at once", m.testTwoRuns)
	step("corrupt state", m.testCorruptState)
	step("a newer agent's state", m.testNewerState)
	step("under the daemon", m.testDaemon)
}

func (m *badMachine) meet(t *testing.T, trouble trouble) {
	m.nextVersion(t)
	before, hadReport := m.files(t), m.Exists(t, badStateDir+"/report.json")
	m.Shell(t, trouble.cause)
	var result lab.Result
	switch {
	case trouble.meanwhile != "":
		result = m.runInterrupted(t, trouble.meanwhile)
	case trouble.outwaits:
		result = m.runBriefly(t)
	default:
		result = m.run(t)
	}
	if trouble.code == 0 {
		if result.ExitCode != 0 {
			t.Fatalf("agent run: %v", result)
		}
		m.assertCurrent(t)
		m.Shell(t, "systemctl is-active containerd\n"+trouble.repair)
		return
	}

	m.assertFailed(t, result, trouble.code, trouble.message)
	// A full disk that never held a report has no room for one.
	if hadReport || !strings.Contains(trouble.cause, badStateDir) {
		if report := m.savedReport(t); report.Result != "failed" || report.ExitCode != trouble.code {
			t.Errorf("the saved report says %s, exit %d", report.Result, report.ExitCode)
		}
	}
	left := m.files(t)
	m.Shell(t, trouble.repair)
	m.converge(t)
	after := m.files(t)
	for path := range before {
		if left[path] == "" {
			t.Errorf("the failed run lost %s", path)
		}
	}
	for path, file := range left {
		if file != before[path] && file != after[path] {
			t.Errorf("the failed run left %s neither old nor new", path)
		}
	}
}

func (m *badMachine) testStuckSystemd(t *testing.T) {
	kubelet := m.MainPID(t, "kubelet")
	thaw := m.FreezeInit(t)
	result := m.runBriefly(t)
	thaw()
	m.assertFailed(t, result, 4, "cannot reach .*systemd.*it does not answer")
	if m.converge(t); m.MainPID(t, "kubelet") != kubelet {
		t.Error("kubelet was restarted")
	}
}

func (m *badMachine) testTwoRuns(t *testing.T) {
	m.nextVersion(t)
	result := m.runInterrupted(t, `
		agent run --timeout=100ms; echo "the impatient run: $?"
		agent run --output=json >/run/second.json 2>/run/second.log & second=$!
		until grep -qs 'waiting for another run' /run/second.log; do sleep 0.02; done
		rm /run/gate; wait $second`)
	if result.ExitCode != 0 || !strings.Contains(result.Stdout, "the impatient run: 72") {
		t.Errorf("the first run: %v", result)
	}
	if second := parseWorkerReport(t, m.ReadFile(t, "/run/second.json")); second.Result != "succeeded" || second.Changed {
		t.Errorf("the second run %s, and changed %q", second.Result, second.changes())
	}
	m.assertCurrent(t)
}

func (m *badMachine) testCorruptState(t *testing.T) {
	m.Run(t, "truncate", "--size=100", badStateDir+"/state.json")
	damaged := m.ReadFile(t, badStateDir+"/state.json")
	if result := m.run(t); result.ExitCode != 0 || !strings.Contains(result.String(), "state.json is corrupt") {
		t.Errorf("agent run: %v", result)
	}
	if m.assertCurrent(t); m.ReadFile(t, badStateDir+"/state.json.corrupt") != damaged {
		t.Error("the copy differs from the corrupt file")
	}
}

func (m *badMachine) testNewerState(t *testing.T) {
	const path, newer = badStateDir + "/state.json", `{"version": 3, "files": ["another shape"]}`
	ours := m.ReadFile(t, path)
	m.WriteFile(t, path, newer)
	m.nextVersion(t)
	m.assertUntouchedBy(t, "an older agent", func() {
		for _, command := range [][]string{{"agent", "run"}, {"agent", "rollback"}, {"agent", "reset", "--yes"}} {
			m.assertFailed(t, m.Exec(t, command...), 71, "has format 3")
		}
	})
	if got := m.ReadFile(t, path); got != newer {
		t.Errorf("the state is now %s", got)
	}
	m.WriteFile(t, path, ours)
}

func (m *badMachine) testDaemon(t *testing.T) {
	// Only a dry run that finds nothing to do shows that the daemon has applied the latest version.
	settled := func() {
		t.Helper()
		untilOutput(t, m.Node,
			"agent run --dry-run --exit-code >/dev/null && agent status --wait >/dev/null && echo settled", "settled")
		m.assertCurrent(t)
	}
	m.Run(t, "systemctl", "start", daemonUnit)
	settled()
	daemon := m.MainPID(t, daemonUnit)

	m.Shell(t, stopBus+"; systemctl daemon-reexec\n"+fillDisk("/etc/kubernetes"))
	m.nextVersion(t)
	untilOutput(t, m.Node, "systemctl show -p StatusText "+daemonUnit, "no space left")
	m.Run(t, "rm", "/etc/kubernetes/filler")
	settled()
	if now := m.MainPID(t, daemonUnit); now != daemon {
		t.Errorf("the daemon went from PID %s to %s", daemon, now)
	}
}
