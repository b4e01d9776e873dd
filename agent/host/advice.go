package host

// Advice holds the next actions that name an OS's own tools.
type Advice struct {
	// These are about one service.
	WhyItFailed, ReadLog, Status, Restart string

	ServiceManager, FreeSpace, SetTime string
}

// Advice returns what to tell an operator. The service may be empty.
func (l Layout) Advice(service string) Advice {
	if l.OS == Windows {
		return Advice{
			WhyItFailed: "see the Service Control Manager's entries for " + service + " in the System event log",
			ReadLog: "read " + serviceLog(service) + "; if there is none, stop the service and run the command in " +
				l.ServiceDefinition(service) + " in a console, without --windows-service",
			Status:         "see `sc.exe query " + service + "` and the System event log",
			Restart:        "look for it in the System event log, and start it with `sc.exe start " + service + "`",
			ServiceManager: "run this as an administrator",
			FreeSpace:      "free some space, as with `crictl rmi --prune`, or give the VM a larger disk",
			SetTime:        "check time synchronisation on both, here with `w32tm /query /status`",
		}
	}
	return Advice{
		WhyItFailed: "see journalctl -u " + service,
		ReadLog:     "read " + service + "'s log with `journalctl -u " + service + "`",
		Status:      "see `systemctl status " + service + "`",
		Restart: "read its log with `journalctl -u " + service + "`, " +
			"and start it with `systemctl restart " + service + "`",
		ServiceManager: "check that systemd and D-Bus are running, and run this as root",
		FreeSpace: "free some space, as with `crictl rmi --prune` and `journalctl --vacuum-size=100M`, " +
			"or give the VM a larger disk",
		SetTime: "check time synchronisation on both, with `timedatectl` or `chronyc tracking`",
	}
}

// NodeServices lists the services whose state and logs may explain a node's failure.
func (l Layout) NodeServices() []string {
	if l.OS == Windows {
		return []string{"azure-node-agent", GuardService, "kubelet", "containerd", "docker", "kubeproxy", "csi-proxy", "hns"}
	}
	return []string{
		"azure-node-agent", "azure-node-agent-resume", "azure-node-agent-disks",
		"kubelet", "containerd", "docker", "etcd", "cloud-final",
	}
}

// Superuser names who may change this machine, to follow "run as".
func Superuser() string {
	if Local().OS == Windows {
		return "an administrator"
	}
	return "root"
}
