package steps

import (
	"fmt"

	"azure-node-agent/agent/host"
)

// advice holds the next actions that name an OS's own tools.
type advice struct {
	readKubeletLog, kubeletStatus string
	// restartService has a verb for the service's name.
	restartService                     string
	serviceManager, freeSpace, setTime string
}

func adviceFor(layout host.Layout) advice {
	if layout.OS == host.Windows {
		definition := layout.ServiceDefinition(kubeletService)
		return advice{
			readKubeletLog: fmt.Sprintf("to see kubelet's log, stop its service and run the command in %s in a console, without --windows-service", definition),
			kubeletStatus:  "see `sc.exe query kubelet` and the System event log",
			restartService: "look for it in the System event log, and start it with `sc.exe start %s`",
			serviceManager: "run this as an administrator",
			freeSpace:      "free some space, as with `crictl rmi --prune`, or give the VM a larger disk",
			setTime:        "check time synchronisation on both, here with `w32tm /query /status`",
		}
	}
	return advice{
		readKubeletLog: "read kubelet's log with `journalctl -u kubelet`",
		kubeletStatus:  "see `systemctl status kubelet`",
		restartService: "read its log with `journalctl -u %[1]s`, and start it with `systemctl restart %[1]s`",
		serviceManager: "check that systemd and D-Bus are running, and run this as root",
		freeSpace:      "free some space, as with `crictl rmi --prune` and `journalctl --vacuum-size=100M`, or give the VM a larger disk",
		setTime:        "check time synchronisation on both, with `timedatectl` or `chronyc tracking`",
	}
}

func (in *inputs) advice() advice { return adviceFor(in.Host.Layout) }
