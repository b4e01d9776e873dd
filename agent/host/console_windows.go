package host

import "golang.org/x/sys/windows/svc/eventlog"

// tellConsole uses the Application event log, since Windows keeps the serial port for itself.
func tellConsole(line string) {
	const source = "azure-node-agent"
	// It fails once the source exists. Without one, the viewer wraps the line in a complaint.
	_ = eventlog.InstallAsEventCreate(source, eventlog.Info|eventlog.Warning|eventlog.Error)
	if events, err := eventlog.Open(source); err == nil {
		_ = events.Info(1, line)
		_ = events.Close()
	}
}
