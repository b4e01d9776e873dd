//go:build linux

package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"azure-node-agent/test/lab"
)

const (
	badStateDir = "/var/lib/azure-node-agent"
	badLayer    = lab.ConfigDir + "/config.d/70-version.yaml"
)

// badMachineSetUp gives two folders small disks of their own, and has kubelet's start wait while /run/gate exists.
const badMachineSetUp = `
for dir in /etc/kubernetes ` + badStateDir + `; do mkdir -p $dir; mount -t tmpfs -o size=1m,mode=755 tmpfs $dir; done
mount --rbind /etc /etc
mkdir /run/systemd/system/kubelet.service.d /run/systemd/system/containerd.service.d
cat >/run/systemd/system/kubelet.service.d/gate.conf <<'END'
[Service]
ExecStartPre=/bin/sh -c 'while [ -e /run/gate ]; do touch /run/at-gate; sleep 0.02; done'
END
systemctl daemon-reload`

// badMachine is a worker whose config moves from version to version.
type badMachine struct {
	worker
	version int
}

// nextVersion changes a file in /etc/kubernetes, and kubelet's flags and config file.
func (m *badMachine) nextVersion(t *testing.T) {
	t.Helper()
	m.version++
	m.WriteFile(t, badLayer, fmt.Sprintf(`
cloudProvider: {config: {vnetName: version-%d}}
node: {labels: {version: v%[1]d}}
kubelet: {config: {containerLogMaxFiles: 1%[1]d}}`, m.version))
}

func (m *badMachine) run(t *testing.T, flags ...string) lab.Result {
	t.Helper()
	return m.Exec(t, append([]string{"agent", "run"}, flags...)...)
}

// runBriefly gives a run just long enough to get as far as systemd, however slow the machine is.
func (m *badMachine) runBriefly(t *testing.T) (result lab.Result) {
	t.Helper()
	briefly(time.Second, func(timeout string) bool {
		result = m.run(t, "--timeout="+timeout)
		return result.ExitCode == 4
	})
	return result
}

// runInterrupted runs a script while the agent, which is $agent, waits for kubelet's start job.
func (m *badMachine) runInterrupted(t *testing.T, script string) lab.Result {
	t.Helper()
	return m.Exec(t, "sh", "-c", `
		touch /run/gate; rm -f /run/at-gate
		agent run & agent=$!
		until [ -e /run/at-gate ] && systemctl list-jobs | grep -q kubelet &&
			grep -q '"name":"kubelet","status":"running"' `+badStateDir+`/report.json; do
			kill -0 $agent || exit 99
			sleep 0.02
		done
		`+script+`
		rm -f /run/gate
		wait $agent`)
}

// files returns the digest and mode of each file in the folders that the agent manages, temporary ones too.
func (m *badMachine) files(t *testing.T) map[string]string {
	t.Helper()
	files := map[string]string{}
	for line := range strings.Lines(m.Shell(t, `find /etc/kubernetes /etc/default /etc/containerd /etc/systemd/system \
		/etc/sysctl.d /etc/modules-load.d /var/lib/kubelet \
		-maxdepth 2 -type f ! -name filler \( -path '/etc/*' -o -name '*config*' \) -printf '%m ' -exec sha256sum {} \;`)) {
		words := strings.Fields(line)
		files[words[2]] = words[0] + " " + words[1]
	}
	return files
}

// assertFailed wants the error line, a next action, and the same result on the console.
func (m *badMachine) assertFailed(t *testing.T, result lab.Result, code int, message string) {
	t.Helper()
	said := regexp.MustCompile(`(?m)^error: (?:step \S+: )?(.*) \(exit \d+\)\n  \S.*`).FindStringSubmatch(result.Stderr)
	if result.ExitCode != code || said == nil || !regexp.MustCompile(message).MatchString(said[0]) {
		t.Errorf("want exit %d and an error like %q with its next action, got %v", code, message, result)
		return
	}
	t.Log(said[0])
	lab.Eventually(t, "the failure on the console", func() error {
		if console := m.Console(t); !strings.Contains(console, fmt.Sprintf("%s (exit %d)", said[1], code)) {
			return fmt.Errorf("it shows %s", console)
		}
		return nil
	})
}

// assertCurrent checks that kubelet runs on the latest version, and that a run has nothing left to do.
func (m *badMachine) assertCurrent(t *testing.T) {
	t.Helper()
	label := regexp.MustCompile(fmt.Sprintf(`^--node-labels=.*version=v%d\b`, m.version))
	if args := m.kubeletArgs(t); !slices.ContainsFunc(args, label.MatchString) {
		t.Errorf("kubelet is not on version %d: %q", m.version, args)
	}
	if result := m.run(t, "--dry-run", "--exit-code"); result.ExitCode != 0 {
		t.Errorf("a run would still change the node: %v", result)
	}
}

func (m *badMachine) converge(t *testing.T) {
	t.Helper()
	if result := m.run(t); result.ExitCode != 0 {
		t.Fatalf("agent run: %v", result)
	}
	m.assertCurrent(t)
}
