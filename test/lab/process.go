//go:build linux

package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// patience bounds every wait. It is long because test machines are often overloaded.
const patience = 3 * time.Minute

// lazyGC trades memory for processor time in the control plane and its clients. Nodes do not get it.
const lazyGC = "GOGC=400"

// Eventually polls check until it returns nil, and stops the test with its last error if it never does.
func Eventually(t TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		began := time.Now()
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s: %v", patience, what, err)
		}
		// A costly check must leave the processor to what it waits for.
		time.Sleep(max(pause, min(time.Since(began), time.Second)))
	}
}

// Result is what a command printed, and how it ended.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

func (r Result) String() string { return fmt.Sprintf("exit %d\n%s%s", r.ExitCode, r.Stdout, r.Stderr) }

// command keeps this machine's proxy and Kubernetes settings from a program, which dies with this process.
func command(ctx context.Context, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setsid: true}
	// On an overloaded machine, a program's pipes can close seconds after its end.
	cmd.WaitDelay = time.Minute
	return cmd
}

// capture runs a command in the namespace until it ends. An exit code is not an error.
func (ns netns) capture(cmd *exec.Cmd, stdin string) (Result, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	err := ns.do(cmd.Run)
	result := Result{Stdout: stdout.String(), Stderr: stderr.String()}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		result.ExitCode, err = exit.ExitCode(), nil
	}
	return result, err
}

// daemon is a process in the background.
type daemon struct {
	cmd  *exec.Cmd
	log  string
	done chan struct{}
}

func (ns netns) start(cmd *exec.Cmd, logPath string) (*daemon, error) {
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	cmd.Stdout, cmd.Stderr = log, log
	d := &daemon{cmd: cmd, log: logPath, done: make(chan struct{})}
	started := make(chan error, 2)
	go func() {
		defer close(d.done)
		// The parent-death signal follows the thread that forked, so that thread does the waiting.
		started <- ns.do(func() error {
			if err := cmd.Start(); err != nil {
				return err
			}
			started <- nil
			return cmd.Wait()
		})
	}()
	return d, errors.Join(<-started, log.Close())
}

func (d *daemon) kill() {
	_ = d.cmd.Process.Kill() // It fails only for a process that has ended.
	<-d.done
}

// mustBeRunning stops the test with the end of the daemon's log if it has ended.
func (d *daemon) mustBeRunning(t TB) {
	t.Helper()
	select {
	case <-d.done:
		log, _ := os.ReadFile(d.log)
		t.Fatalf("lab: the process behind %s ended: %v\n%s", d.log, d.cmd.ProcessState, log[max(0, len(log)-4000):])
	default:
	}
}
