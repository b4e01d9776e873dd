package host

import (
	"os"
	"syscall"
	"time"
)

// TellConsole writes a line to the serial console, which Azure's boot diagnostics show. It never
// waits: a console that is missing or full costs only the line.
func (v View) TellConsole(line string) {
	if !v.Live() || v.OS != Linux {
		return
	}
	console, err := os.OpenFile("/dev/console", os.O_WRONLY|os.O_APPEND|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return
	}
	_ = console.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
	_, _ = console.WriteString("azure-node-agent: " + line + "\n")
	_ = console.Close()
}
