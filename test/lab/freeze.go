//go:build linux

package lab

import (
	"strconv"
	"syscall"
)

// FreezeInit stops the node's systemd, which then answers nobody, until thaw is called. The node's other
// processes go on.
func (n *Node) FreezeInit(t TB) (thaw func()) {
	t.Helper()
	pid, err := strconv.Atoi(n.running.init)
	must(t, err, "find the node's systemd")
	must(t, syscall.Kill(pid, syscall.SIGSTOP), "freeze the node's systemd")
	return func() {
		t.Helper()
		must(t, syscall.Kill(pid, syscall.SIGCONT), "thaw the node's systemd")
	}
}
