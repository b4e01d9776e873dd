package command

import (
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// runAsGroup also parts the program from the terminal, so a prompt fails instead of hanging.
//
// The group's life hangs on a pipe that only this process holds. When one end closes, as at this
// process's death, the kernel sends the other end's signal to its owner: SIGKILL, to the group.
func runAsGroup(program *exec.Cmd) error {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return err
	}
	defer unix.Close(ends[0])
	defer unix.Close(ends[1])
	// Either end may be the first to close. These settings cannot fail on a pipe.
	setOnBoth := func(setting, value int) {
		for _, end := range ends {
			_, _ = unix.FcntlInt(uintptr(end), setting, value)
		}
	}
	setOnBoth(unix.F_SETSIG, int(unix.SIGKILL))
	setOnBoth(unix.F_SETFL, unix.O_ASYNC)
	program.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	program.Cancel = func() error { return unix.Kill(-program.Process.Pid, unix.SIGKILL) }
	if err := program.Start(); err != nil {
		return err
	}
	setOnBoth(unix.F_SETOWN, -program.Process.Pid)
	err := program.Wait()
	if succeeded(err) {
		setOnBoth(unix.F_SETOWN, 0)
	}
	return err
}
