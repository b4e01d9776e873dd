package standin

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// VM describes a made-up virtual machine. Empty fields stay empty in its
// document; NewVM fills in plausible ones.
type VM struct {
	// Name is the resource name: "<set>_<number>" in a uniform scale set.
	Name           string
	ComputerName   string
	VMID           string
	SubscriptionID string
	ResourceGroup  string
	Location       string
	Zone           string
	FaultDomain    string
	Size           string
	Environment    string
	OSType         string
	// ScaleSet names a uniform scale set or, with Flexible, a flexible one.
	ScaleSet string
	Flexible bool
	Tags     map[string]string
	UserData []byte
	// NICs are listed in this order. With none, the network section is left out.
	NICs []NIC
}

// NIC is a network interface.
type NIC struct {
	// MAC may have colons; IMDS drops them.
	MAC string
	// Addresses are IPv4 and IPv6 addresses, the primary of each family first.
	Addresses []string
}

// NewVM describes a standalone Linux VM in the public cloud with one NIC. Its
// VM ID follows from its name.
func NewVM(name string, addresses ...string) VM {
	id := sha256.Sum256([]byte(name))
	return VM{
		Name:           name,
		ComputerName:   name,
		VMID:           fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:16]),
		SubscriptionID: "22222222-2222-2222-2222-222222222222",
		ResourceGroup:  "Example-RG",
		Location:       "westeurope",
		Zone:           "1",
		FaultDomain:    "0",
		Size:           "Standard_D2s_v5",
		Environment:    "AzurePublicCloud",
		OSType:         "Linux",
		NICs:           []NIC{{MAC: fmt.Sprintf("000D3A%X", id[:3]), Addresses: addresses}},
	}
}

// ResourceID returns the VM's Azure resource ID.
func (vm VM) ResourceID() string {
	if vm.ScaleSet == "" || vm.Flexible {
		return vm.computeID("virtualMachines/" + vm.Name)
	}
	instance := vm.Name[strings.LastIndex(vm.Name, "_")+1:]
	return vm.computeID("virtualMachineScaleSets/" + vm.ScaleSet + "/virtualMachines/" + instance)
}

func (vm VM) computeID(rest string) string {
	return "/subscriptions/" + vm.SubscriptionID + "/resourceGroups/" + vm.ResourceGroup +
		"/providers/Microsoft.Compute/" + rest
}

// Document returns the newest form of /metadata/instance, fit for --imds-file.
func (vm VM) Document() []byte { return vm.document(azureVersions[len(azureVersions)-1]) }

// object is a JSON object whose keys depend on the API version.
type object = map[string]any

func (vm VM) document(version string) []byte {
	var tags []string
	tagsList := []object{}
	for _, name := range slices.Sorted(maps.Keys(vm.Tags)) {
		tags = append(tags, name+":"+vm.Tags[name])
		tagsList = append(tagsList, object{"name": name, "value": vm.Tags[name]})
	}
	flexibleSet := ""
	if vm.Flexible {
		flexibleSet = vm.computeID("virtualMachineScaleSets/" + vm.ScaleSet)
	}
	compute := object{}
	for since, fields := range map[string]object{
		"2017-04-02": {
			"name": vm.Name, "location": vm.Location, "vmId": vm.VMID, "vmSize": vm.Size,
			"osType": cmp.Or(vm.OSType, "Linux"), "platformFaultDomain": vm.FaultDomain, "platformUpdateDomain": "0",
		},
		"2017-08-01": {"subscriptionId": vm.SubscriptionID, "resourceGroupName": vm.ResourceGroup,
			"tags": strings.Join(tags, ";")},
		"2017-12-01": {"vmScaleSetName": vm.ScaleSet, "zone": vm.Zone},
		"2018-10-01": {"azEnvironment": vm.Environment, "provider": "Microsoft.Compute"},
		"2019-03-11": {"resourceId": vm.ResourceID(), "customData": ""},
		"2019-06-04": {"tagsList": tagsList},
		"2020-07-15": {"osProfile": object{"adminUsername": "azureuser", "computerName": vm.ComputerName}},
		"2021-01-01": {"userData": base64.StdEncoding.EncodeToString(vm.UserData)},
		"2021-03-01": {"virtualMachineScaleSet": object{"id": flexibleSet}},
	} {
		if version >= since {
			maps.Copy(compute, fields)
		}
	}
	doc := object{"compute": compute}
	if len(vm.NICs) > 0 {
		var interfaces []object
		for _, nic := range vm.NICs {
			interfaces = append(interfaces, nic.document())
		}
		doc["network"] = object{"interface": interfaces}
	}
	return mustJSON(doc)
}

func (n NIC) document() object {
	ipv4, ipv6 := []object{}, []object{}
	for _, address := range n.Addresses {
		if strings.Contains(address, ":") {
			ipv6 = append(ipv6, object{"privateIpAddress": address})
		} else {
			ipv4 = append(ipv4, object{"privateIpAddress": address, "publicIpAddress": ""})
		}
	}
	return object{
		"macAddress": strings.ToUpper(strings.ReplaceAll(n.MAC, ":", "")),
		"ipv4":       object{"ipAddress": ipv4},
		"ipv6":       object{"ipAddress": ipv6},
	}
}
