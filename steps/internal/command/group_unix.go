//go:build unix

package command

import (
	"os/exec"
	"syscall"
)

// killAsGroup also parts the program from the terminal, so a prompt fails instead of hanging.
func killAsGroup(program *exec.Cmd) {
	program.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	program.Cancel = func() error { return syscall.Kill(-program.Process.Pid, syscall.SIGKILL) }
}
