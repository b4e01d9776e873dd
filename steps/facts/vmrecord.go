package facts

import (
	"cmp"
	"encoding/json"
	"strings"

	"azure-node-agent/metadata"
)

// VMRecordPath is where the node keeps what IMDS said of it, as a document of IMDS's own shape.
func (g Given) VMRecordPath() string { return g.Host.Join(g.Host.Dir(g.Paths.CloudConfig), "vm.json") }

// withRecord keeps a partial answer from changing who or where a node is once it has joined.
func (g Given) withRecord(vm *metadata.Instance) (*metadata.Instance, error) {
	content, _ := g.Host.Files.ReadFile(g.VMRecordPath())
	was, _ := metadata.ParseInstance(content)
	if was == nil || !g.Host.Exists(g.KubeletKubeconfig()) || g.Host.FromAnotherVM() ||
		vm.VMID != "" && !strings.EqualFold(vm.VMID, was.VMID) {
		return vm, nil
	}
	merged, err := metadata.ParseInstance(vmRecord(vm, was))
	if err == nil {
		merged.ListedFirst, merged.UserData = vm.ListedFirst, vm.UserData
	}
	return merged, err
}

// vmRecord takes from was the computer name, which never changes, and all that now lacks. What now
// states counts, as a VM can be resized, readdressed or moved to another resource group.
func vmRecord(now, was *metadata.Instance) []byte {
	type object = map[string]any
	compute := object{
		"osProfile":         object{"computerName": cmp.Or(was.ComputerName, now.ComputerName)},
		"name":              cmp.Or(now.Name, was.Name),
		"vmId":              cmp.Or(now.VMID, was.VMID),
		"resourceId":        cmp.Or(now.ResourceID, was.ResourceID),
		"subscriptionId":    cmp.Or(now.SubscriptionID, was.SubscriptionID),
		"resourceGroupName": cmp.Or(now.ResourceGroup, was.ResourceGroup),
		"azEnvironment":     cmp.Or(now.Environment, was.Environment),
		"location":          cmp.Or(now.Location, was.Location),
		"vmSize":            cmp.Or(now.Size, was.Size),
		"vmScaleSetName":    cmp.Or(now.ScaleSetName, was.ScaleSetName),
	}
	for _, vm := range []*metadata.Instance{was, now} {
		if zone, zonal := strings.CutPrefix(vm.Zone(), vm.Region()+"-"); zonal {
			compute["zone"] = zone
		} else if zone != "" {
			compute["platformFaultDomain"] = zone
		}
		if vm.VMType() == "vmssflex" {
			compute["virtualMachineScaleSet"] = object{"id": vm.ScaleSetName}
		}
	}
	ipv4, ipv6 := now.PrimaryAddresses()
	oldIPv4, oldIPv6 := was.PrimaryAddresses()
	nic := object{
		"ipv4": object{"ipAddress": []object{{"privateIpAddress": cmp.Or(ipv4, oldIPv4)}}},
		"ipv6": object{"ipAddress": []object{{"privateIpAddress": cmp.Or(ipv6, oldIPv6)}}},
	}
	// Text and addresses always encode.
	content, _ := json.MarshalIndent(object{"compute": compute, "network": object{"interface": []object{nic}}}, "", "  ")
	return append(content, '\n')
}

// VMRecord is the file's content. A host name that stands in for the computer name is kept as that.
func (n Node) VMRecord() []byte {
	return vmRecord(n.VM, &metadata.Instance{ComputerName: n.hostName})
}
