//go:build linux

package lab

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
)

//go:embed scripts/machine.sh
var machineScript string

// machine is one boot of a node.
type machine struct {
	*daemon
	ns        netns
	workspace workspace
	// init is the node's PID 1, as this machine numbers it.
	init string
}

// Boot starts the node, and waits for multi-user.target.
func (n *Node) Boot(t TB) {
	t.Helper()
	if n.running != nil {
		t.Fatalf("lab: %s is running already", n.Name)
	}
	m := &machine{}
	var err error
	m.workspace, err = newWorkspace("boot")
	must(t, err, "make the node's cgroups")
	m.ns, err = n.network.plug(n.IP, n.VM.NICs[0].MAC)
	must(t, err, "connect the node")
	cmd := n.machineCommand(context.Background(), append([]string{"boot", n.Name}, m.workspace.cgroups...))
	m.daemon, err = m.ns.start(cmd, filepath.Join(m.workspace.dir, "nspawn.log"))
	must(t, err, "start the node")

	booted := false
	defer func() {
		if !booted {
			log, _ := os.ReadFile(filepath.Join(n.dir, "disk/upper/lab/init.log"))
			t.Logf("init of %s: %s", n.Name, log)
			m.stop(t)
		}
	}()
	Eventually(t, "systemd on "+n.Name, func() (err error) {
		m.mustBeRunning(t)
		m.init, err = findInit(m.ns)
		return err
	})
	n.running, booted = m, true
	Eventually(t, n.Name+" to boot", func() error {
		if state := n.Exec(t, "systemctl", "is-active", "multi-user.target"); state.ExitCode != 0 {
			return fmt.Errorf("multi-user.target: %v", state)
		}
		return nil
	})
}

// Stop kills every process of the node at once. What it wrote stays on its disk.
func (n *Node) Stop(t TB) {
	t.Helper()
	if m := n.running; m != nil {
		n.running = nil
		m.stop(t)
	}
}

// Console returns what a running node has written to its console in this boot. The console must be
// read, not passive: once a pty that nobody reads is full, PID 1 blocks on it for good.
func (n *Node) Console(t TB) string {
	t.Helper()
	text, err := os.ReadFile(n.running.log)
	must(t, err, "read the console")
	return string(text)
}

// Reboot is Stop, then Boot.
func (n *Node) Reboot(t TB) {
	t.Helper()
	n.Stop(t)
	n.Boot(t)
}

func (m *machine) stop(t TB) {
	t.Helper()
	m.kill()
	// The namespace lingers after its last user, and must not answer for the next boot.
	must(t, errors.Join(m.ns.ip("link delete eth0"), m.ns.file.Close(), m.workspace.remove()), "stop the node")
}

var firstProcess = regexp.MustCompile(`(?s)^Name:\tsystemd\n.*\nNSpid:[\t\d]+\t1\n`)

// findInit looks for a systemd that is the first process of its PID namespace, on the given network.
func findInit(ns netns) (string, error) {
	want, err := ns.file.Stat()
	if err != nil {
		return "", err
	}
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return "", err
	}
	for _, entry := range entries {
		pid := entry.Name()
		if _, err := strconv.Atoi(pid); err != nil {
			continue
		}
		if got, err := os.Stat("/proc/" + pid + "/ns/net"); err != nil || !os.SameFile(got, want) {
			continue
		}
		if status, err := os.ReadFile("/proc/" + pid + "/status"); err == nil && firstProcess.Match(status) {
			return pid, nil
		}
	}
	return "", errors.New("it has not started")
}

func (n *Node) machineCommand(ctx context.Context, args []string) *exec.Cmd {
	cmd := command(ctx, append([]string{"sh", "-c", machineScript, "lab-" + n.Name, n.image}, args...)...)
	cmd.Dir = n.dir
	cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWPID
	cmd.SysProcAttr.Unshareflags = syscall.CLONE_NEWNS
	return cmd
}

// ExecInput is Exec with text for the command's stdin.
func (n *Node) ExecInput(t TB, stdin string, argv ...string) Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var cmd *exec.Cmd
	if n.running != nil {
		cmd = command(ctx, append([]string{"nsenter", "--all", "--target", n.running.init, "--"}, argv...)...)
	} else {
		cmd = n.machineCommand(ctx, append([]string{"chroot"}, argv...))
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS
	}
	result, err := n.network.ns.capture(cmd, stdin)
	if err = errors.Join(err, ctx.Err()); err != nil {
		t.Fatalf("%s: %q: %v: %v", n.Name, argv, err, result)
	}
	return result
}

// Exec runs a command as root on the node, and returns its result whatever the exit code. On a stopped
// node it runs in a chroot with no network.
func (n *Node) Exec(t TB, argv ...string) Result {
	t.Helper()
	return n.ExecInput(t, "", argv...)
}

// Run runs a command that must succeed, and returns its stdout.
func (n *Node) Run(t TB, argv ...string) string {
	t.Helper()
	return n.mustSucceed(t, strings.Join(argv, " "), n.Exec(t, argv...))
}

// Shell is Run for a shell script, which stops at its first failure.
func (n *Node) Shell(t TB, script string) string {
	t.Helper()
	return n.Run(t, "sh", "-ec", script)
}

func (n *Node) mustSucceed(t TB, what string, result Result) string {
	t.Helper()
	if result.ExitCode != 0 {
		t.Fatalf("%s: %s: %v", n.Name, what, result)
	}
	return result.Stdout
}
