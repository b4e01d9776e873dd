//go:build linux

package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// netns is a network namespace without a name: it ends with its last process or open file.
type netns struct{ file *os.File }

const threadNetns = "/proc/thread-self/ns/net"

func newNetns() (ns netns, err error) {
	err = onOwnThread(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return err
		}
		ns.file, err = os.Open(threadNetns)
		return err
	})
	return ns, err
}

// do calls f inside the namespace. Sockets that it opens and processes that it starts stay there.
func (ns netns) do(f func() error) error {
	return onOwnThread(func() error {
		if err := unix.Setns(int(ns.file.Fd()), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("enter the lab's network: %w", err)
		}
		return f()
	})
}

// onOwnThread calls f, which may change its thread's network namespace, and changes it back.
func onOwnThread(f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		home, err := os.Open(threadNetns)
		if err != nil {
			done <- err
			return
		}
		err = f()
		// A thread that stays locked is thrown away.
		if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
			runtime.UnlockOSThread()
		}
		done <- errors.Join(err, home.Close())
	}()
	return <-done
}

func (ns netns) path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), ns.file.Fd()) }

// ip runs ip(8) commands in the namespace.
func (ns netns) ip(commands ...string) error {
	cmd := exec.Command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	return ns.do(func() error {
		_, err := output(cmd)
		return err
	})
}
