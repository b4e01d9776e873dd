package host

import "runtime"

// WindowsLog is the file that holds the agent's own log on Windows, or what it could learn of
// another service's output.
func WindowsLog(service string) string {
	return `C:\ProgramData\azure-node-agent\logs\` + service + ".log"
}

// LogHint names where to read why a service failed.
func (l Layout) LogHint(service string) string {
	if l.OS == Windows {
		return "the Service Control Manager's entries for " + service + " in the System event log"
	}
	return "journalctl -u " + service
}

// Superuser names who may change this machine, to follow "run as".
func Superuser() string {
	if OS(runtime.GOOS) == Windows {
		return "an administrator"
	}
	return "root"
}

// ServiceDefinition returns the file without which a service that the agent defines would not exist.
func (l Layout) ServiceDefinition(name string) string {
	if l.OS == Windows {
		return windowsServiceFiles(Program{Name: name})[0].Path
	}
	return UnitDir + "/" + name + ".service"
}
