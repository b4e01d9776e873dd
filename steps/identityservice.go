package steps

import (
	"strings"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/metadata"
)

// A Windows service has no condition, so there the guard is a service that kubelet depends on,
// and that starts only on the VM that the record names.
const (
	// IdentityService is that service's name, and IdentityCommand the command of the agent's that it runs.
	IdentityService = "azure-node-agent-identity"
	IdentityCommand = "identity-guard"

	windowsMachineRecord = `C:\k\machine-id`
	installedAgent       = `C:\Program Files\azure-node-agent\agent.exe`
)

// machineID is empty for a folder that stands for a Windows node: the firmware is not in it.
func machineID(node host.View) string {
	if node.OS == host.Windows && !node.Live() {
		return ""
	}
	return metadata.MachineID(node.Files.ReadFile)
}

// FromAnotherVM reports whether the node's files are known to have been written on another VM.
func FromAnotherVM(node host.View) bool {
	id := machineID(node)
	if node.OS == host.Windows {
		record, _ := node.Files.ReadFile(windowsMachineRecord)
		recorded := strings.TrimSpace(string(record))
		return id != "" && uuidPattern.MatchString(recorded) && recorded != id
	}
	guard, _ := node.Files.ReadFile(identityGuard)
	return id != "" && strings.Contains(string(guard), "product_uuid") && !strings.Contains(string(guard), id)
}

// identityServices returns the guard, if kubelet is to depend on it.
func (in *inputs) identityServices() []string {
	if in.Host.OS != host.Windows || in.Config.Kubelet.Unmanaged || !in.Host.Exists(installedAgent) {
		return nil
	}
	return []string{IdentityService}
}

func (in *inputs) planIdentityService() resource.Plan {
	var plan resource.Plan
	switch id := machineID(in.Host); {
	case in.Config.Kubelet.Unmanaged:
		plan = resource.Skip("kubelet.unmanaged is set")
	case !uuidPattern.MatchString(id):
		plan = resource.Skip("the firmware gives no machine ID")
		plan.Add(resource.File{Path: windowsMachineRecord, Keep: true})
	default:
		plan.Add(resource.File{Path: windowsMachineRecord, Content: []byte(id + "\n"), Mode: 0o644})
	}
	if in.identityServices() == nil {
		if !plan.Skipped {
			plan.Warnings = []string{"on a copy of this disk kubelet would start with this node's identity, since there is no " + installedAgent + "; run install.ps1"}
		}
		if in.Host.Wrote(in.Host.ServiceDefinition(IdentityService)) {
			plan.Add(resource.Service{Name: IdentityService, State: resource.Disabled})
		}
		return plan
	}
	for _, file := range in.Host.ServiceFiles(host.Program{
		Name: IdentityService, Description: "Let kubelet start on this VM only", Binary: installedAgent, Args: []string{IdentityCommand},
	}) {
		plan.Add(resource.File{Path: file.Path, Content: file.Content, Mode: 0o644, Restarts: []string{IdentityService}})
	}
	plan.Add(resource.Service{Name: IdentityService, State: resource.Running})
	return plan
}
