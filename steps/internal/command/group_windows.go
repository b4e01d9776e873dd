package command

import (
	"os/exec"
	"strconv"
)

func killAsGroup(program *exec.Cmd) {
	program.Cancel = func() error {
		return exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(program.Process.Pid)).Run()
	}
}
