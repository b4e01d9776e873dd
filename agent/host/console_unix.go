//go:build unix

package host

import (
	"os"
	"syscall"
	"time"
)

func tellConsole(line string) {
	console, err := os.OpenFile("/dev/console", os.O_WRONLY|os.O_APPEND|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return
	}
	_ = console.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
	_, _ = console.WriteString("azure-node-agent: " + line + "\n")
	_ = console.Close()
}
