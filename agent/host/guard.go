package host

import (
	"regexp"
	"slices"
	"strings"

	"azure-node-agent/metadata"
)

// A Windows service has no condition, so there the guard is a service that kubelet depends on.
const (
	// GuardService is that service's name, and GuardCommand the command of the agent's that it runs.
	GuardService = "azure-node-agent-identity"
	GuardCommand = "identity-guard"
)

const (
	linuxGuard    = UnitDir + "/kubelet.service.d/80-azure-node-agent-identity.conf"
	windowsRecord = `C:\k\machine-id`
	windowsAgent  = `C:\Program Files\azure-node-agent\agent.exe`
)

var uuidPattern = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// Guard records which VM the node's files are for, and keeps kubelet from starting on another.
// It needs neither a run nor the network, so it holds on a captured image's first boot.
type Guard struct {
	// Record has no content if the firmware gives no machine ID.
	Record ServiceFile
	// Service, if the record does not act by itself, is what kubelet must depend on.
	Service *Program
	// Flaw, if set, says why nothing would act on the record, and what to do.
	Flaw string
}

// Guard returns the guard for this VM.
func (v View) Guard() Guard {
	guard, record := Guard{Record: ServiceFile{Path: linuxGuard}}, guardDropIn
	if v.OS == Windows {
		guard.Record.Path, record = windowsRecord, func(id string) string { return id + "\n" }
		if v.Exists(windowsAgent) {
			guard.Service = &Program{
				Name: GuardService, Description: "Let kubelet start on this VM only",
				Binary: windowsAgent, Args: []string{GuardCommand},
			}
		} else {
			guard.Flaw = "there is no " + windowsAgent + "; run install.ps1"
		}
	}
	if id := v.machineID(); uuidPattern.MatchString(id) {
		guard.Record.Content = []byte(record(id))
	}
	return guard
}

func guardDropIn(id string) string {
	// Kernels disagree on the byte order of the first three groups, and an upgrade is no new VM.
	swapped := id[6:8] + id[4:6] + id[2:4] + id[:2] + "-" + id[11:13] + id[9:11] + "-" + id[16:18] + id[14:16] + id[18:]
	spellings := []string{id, swapped}
	slices.Sort(spellings)
	return Banner +
		"# On a copy of this disk, kubelet waits here until the agent has given the new VM its own identity.\n" +
		"[Service]\n" +
		"ExecStartPre=/bin/grep -qiFx -e " + spellings[0] + " -e " + spellings[1] + " /sys/class/dmi/id/product_uuid\n"
}

// FromAnotherVM reports whether the node's files are known to have been written on another VM.
func (v View) FromAnotherVM() bool {
	id := v.machineID()
	if v.OS == Windows {
		record, _ := v.Files.ReadFile(windowsRecord)
		recorded := strings.TrimSpace(string(record))
		return id != "" && uuidPattern.MatchString(recorded) && recorded != id
	}
	guard, _ := v.Files.ReadFile(linuxGuard)
	return id != "" && strings.Contains(string(guard), "product_uuid") && !strings.Contains(string(guard), id)
}

// machineID is empty for a folder that stands for a Windows node: the firmware is not in it.
func (v View) machineID() string {
	if v.OS == Windows && !v.Live() {
		return ""
	}
	return metadata.MachineID(v.Files.ReadFile)
}
