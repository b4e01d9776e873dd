//go:build linux

package vm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/vm/internal/guest"
)

// patience bounds every wait. Emulation on a loaded machine is far slower than the lab's containers.
const patience = 10 * time.Minute

// machine is a VM with the deb in its image.
type machine struct {
	cluster *lab.Cluster
	node    *lab.Node
	vm      *lab.VM
	conn    net.Conn
	probe   *rpc.Client
	// generation numbers the config that the VM was last given, at configured.
	generation int
	configured time.Time

	withoutCloudInit bool
	// wasCut excuses cloud-init's errors: a cut may leave its own scripts empty.
	wasCut bool
	// mayRollBack lets it converge on the generation before its config's.
	mayRollBack   bool
	checkAfterCut func()
	// pristine is what it had before the agent's first run.
	pristine guest.Files
}

// preparation works on the image.
type preparation func(t *testing.T, m *machine)

func newMachine(t *testing.T, preparations ...preparation) *machine {
	t.Helper()
	m := &machine{cluster: lab.Shared(t)}
	probe := filepath.Join(t.TempDir(), "probe")
	build := exec.Command("go", "build", "-o", probe, "./internal/probe")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build the probe: %v\n%s", err, output)
	}
	m.node = m.cluster.NewAgentNode(t, lab.NodeOptions{
		Daemon: true, Programs: map[string]string{"/usr/local/bin/probe": probe},
	})
	for _, name := range []string{"init.sh", "stages.py", "trim.sh"} {
		m.node.CopyFile(t, "testdata/"+name, "/lab/vm/"+name)
	}
	m.node.Shell(t, "chmod +x /lab/vm/init.sh; . /lab/vm/trim.sh")
	for _, prepare := range preparations {
		prepare(t, m)
	}
	m.vm = m.node.NewVM(t, "/lab/vm/init.sh")
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("console:\n%s\n%s", m.vm.Console(), m.diagnosis())
		}
		m.disconnect()
	})
	return m
}

func (m *machine) diagnosis() string {
	if m.conn == nil || !m.vm.On() || strings.Contains(m.vm.Console(), guest.Frozen) {
		return ""
	}
	var outcome guest.Outcome
	err := m.try("Shell", `set +e; ls -lR `+lab.ConfigDir+`; tail -n 30 /var/log/cloud-init-output.log
		for unit in azure-node-agent containerd kubelet; do
			journalctl --boot --no-pager --lines=20 --unit=$unit
		done`, &outcome)
	return fmt.Sprintln(outcome.Output, err)
}

// await polls until check returns nil, while the VM stays on.
func (m *machine) await(t *testing.T, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		on := m.vm.On()
		err := check()
		if err == nil {
			return
		}
		if !on || time.Now().After(deadline) {
			t.Fatalf("waiting for %s (qemu running: %t): %v", what, on, err)
		}
		time.Sleep(pause)
	}
}

func (m *machine) connect(t *testing.T) {
	t.Helper()
	m.disconnect()
	m.await(t, "the probe", func() (err error) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		m.conn, err = m.cluster.Dial(ctx, "tcp4", net.JoinHostPort(m.node.IP, guest.Port))
		return err
	})
	m.probe = rpc.NewClient(m.conn)
	m.call(t, "SetClock", time.Now(), nil)
}

func (m *machine) disconnect() {
	if m.conn != nil {
		_ = m.probe.Close()
		m.conn = nil
	}
}

func (m *machine) try(method string, argument, result any) error {
	return errors.Join(m.conn.SetDeadline(time.Now().Add(patience)), m.probe.Call("Probe."+method, argument, result))
}

func (m *machine) call(t *testing.T, method string, argument, result any) {
	t.Helper()
	if err := m.try(method, argument, result); err != nil {
		t.Fatalf("probe: %s: %v", method, err)
	}
}

// shell runs a script that must succeed, and returns what it printed.
func (m *machine) shell(t *testing.T, script string) string {
	t.Helper()
	var outcome guest.Outcome
	if m.call(t, "Shell", script, &outcome); outcome.ExitCode != 0 {
		t.Fatalf("%s: exit %d\n%s", script, outcome.ExitCode, outcome.Output)
	}
	return strings.TrimSpace(outcome.Output)
}

// launch starts a script whose effect may be to stop the guest, so it expects no answer.
func (m *machine) launch(script string) { m.probe.Go("Probe.Shell", script, nil, nil) }

func (m *machine) read(t *testing.T, paths ...string) (files guest.Files) {
	t.Helper()
	m.call(t, "Read", paths, &files)
	return files
}

// powerOn returns with the disk mounted and its journal replayed. Nothing else runs until startSystemd.
func (m *machine) powerOn(t *testing.T) {
	t.Helper()
	m.vm.PowerOn(t)
	m.connect(t)
	m.configured = time.Now()
}

func (m *machine) startSystemd(t *testing.T) {
	t.Helper()
	m.shell(t, "echo >/run/boot")
}

// maskDaemon lasts for this boot only.
func (m *machine) maskDaemon(t *testing.T) {
	t.Helper()
	m.shell(t, "mkdir -p /run/systemd/system; ln -s /dev/null /run/systemd/system/azure-node-agent.service")
}

// disableCloudInit makes later boots quicker, for tests in which it has no more work.
func (m *machine) disableCloudInit(t *testing.T) {
	t.Helper()
	m.shell(t, "cd /etc/systemd/system/multi-user.target.wants; rm cloud-init.target; sync .")
	m.withoutCloudInit = true
}

// starter is what makes the first run. Left alone, the daemon is ahead of cloud-init's runcmd.
type starter int

const (
	byDaemon starter = iota
	byCloudInit
)

// bootUntilAgent is the first boot, as far as the first attempt to start the agent. That waits for release.
func (m *machine) bootUntilAgent(t *testing.T, by starter) {
	t.Helper()
	m.powerOn(t)
	if by == byCloudInit {
		m.maskDaemon(t)
	}
	m.call(t, "Hold", "/usr/bin/agent", nil)
	m.startSystemd(t)
	m.await(t, "the agent's first start", func() error {
		var held bool
		if m.call(t, "Held", false, &held); !held {
			return errors.New("nothing has started it")
		}
		return nil
	})
}

// release expects no answer, since the guest may freeze first.
func (m *machine) release() { m.probe.Go("Probe.Release", false, nil, nil) }

// restore goes back to the moment of the VM's Save.
func (m *machine) restore(t *testing.T) {
	t.Helper()
	m.vm.Restore(t)
	m.wasCut = false
	m.connect(t)
}
