package metadata

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Instance is what IMDS says about one VM. Text keeps IMDS's letter case, and
// what IMDS did not say is empty.
type Instance struct {
	// Name is the Azure resource's name, which in a scale set is no valid node name.
	Name string
	// ComputerName is the initial host name. A VM made from a specialised disk has none.
	ComputerName   string
	VMID           string
	ResourceID     string
	Location       string
	Size           string
	SubscriptionID string
	ResourceGroup  string
	ScaleSetName   string
	// Environment is the cloud's name; LookupCloud understands it.
	Environment string
	// UserData is decoded from base64.
	UserData []byte
	// ListedFirst has the first address of each family on the NIC that IMDS lists first, primary or not.
	ListedFirst []netip.Addr

	hasCompute  bool
	zone        string
	faultDomain string
	flexible    bool
	// nics holds, for each NIC, the addresses that a node can use, in IMDS's order.
	nics [][]netip.Addr
	// askedFrom is the local address that fetched the document, if it was fetched.
	askedFrom netip.Addr
}

// Need is a set of facts that a document must hold. Zero means NeedAll.
type Need uint

const (
	// needCompute asks for what no config replaces: the IDs, the placement and the cloud.
	needCompute Need = 1 << iota
	// NeedName asks for the computer name or, as some VMs never have one, the resource name.
	NeedName
	// NeedAddresses asks for an address on the primary NIC.
	NeedAddresses

	// NeedAll asks for all of the above.
	NeedAll = needCompute | NeedName | NeedAddresses
)

// Missing names, by their IMDS paths, the needed fields that the document lacks.
func (i *Instance) Missing(need Need) []string {
	need = cmp.Or(need, NeedAll)
	var missing []string
	require := func(when Need, path string, present bool) {
		if need&when != 0 && !present {
			missing = append(missing, path)
		}
	}
	require(NeedAll&^NeedAddresses, "compute", i.hasCompute)
	if i.hasCompute {
		require(NeedName, "compute.osProfile.computerName", i.ComputerName != "" || i.Name != "")
		require(needCompute, "compute.vmId", i.VMID != "")
		require(needCompute, "compute.resourceId", i.ResourceID != "")
		require(needCompute, "compute.subscriptionId", i.SubscriptionID != "")
		require(needCompute, "compute.resourceGroupName", i.ResourceGroup != "")
		require(needCompute, "compute.location", i.Location != "")
		require(needCompute, "compute.vmSize", i.Size != "")
		require(needCompute, "compute.azEnvironment", i.Environment != "")
	}
	require(NeedAddresses, "network.interface[].ipv4.ipAddress", len(i.primaryNIC()) > 0)
	return missing
}

// resourceIDPattern captures subscription, group, scale set (uniform only) and VM.
var resourceIDPattern = sync.OnceValue(func() *regexp.Regexp {
	const name = `([^/\s[:cntrl:]]+)`
	return regexp.MustCompile(`(?i)^/subscriptions/` + name + `/resourceGroups/` + name +
		`/providers/Microsoft\.Compute/(?:virtualMachineScaleSets/` + name + `/)?virtualMachines/` + name + `$`)
})

// ProviderID returns the Node's spec.providerID, or "" if the resource ID is
// not that of a VM.
//
// Like cloud-node-manager, it lowers the subscription and the resource group,
// and the group's text inside the scale set's and the VM's name too. Unlike it,
// it spares the fixed words, which a group called "Compute" would spoil for
// every case-sensitive parser.
func (i *Instance) ProviderID() string {
	parts := resourceIDPattern().FindStringSubmatch(i.ResourceID)
	if parts == nil {
		return ""
	}
	subscription, group, set, vm := parts[1], parts[2], parts[3], parts[4]
	groupText := cmp.Or(i.ResourceGroup, group)
	lowerGroup := strings.NewReplacer(groupText, strings.ToLower(groupText)).Replace

	id := "azure:///subscriptions/" + strings.ToLower(subscription) +
		"/resourceGroups/" + strings.ToLower(group) + "/providers/Microsoft.Compute/"
	if set != "" {
		id += "virtualMachineScaleSets/" + lowerGroup(set) + "/"
	}
	return id + "virtualMachines/" + lowerGroup(vm)
}

// Region returns the value of the topology.kubernetes.io/region label.
func (i *Instance) Region() string { return strings.ToLower(i.Location) }

// Zone returns the value of the topology.kubernetes.io/zone label:
// "eastus2-1", or the fault domain for a VM in no availability zone.
func (i *Instance) Zone() string {
	switch {
	case i.zone == "":
		return i.faultDomain
	case i.Location == "":
		return ""
	}
	return i.Region() + "-" + i.zone
}

// VMType returns the VM's kind, as azure.json's vmType spells it: standard, vmss or vmssflex.
func (i *Instance) VMType() string {
	switch {
	case strings.Contains(strings.ToLower(i.ResourceID), "/virtualmachinescalesets/"):
		return "vmss"
	case i.flexible:
		return "vmssflex"
	case i.ScaleSetName != "":
		return "vmss"
	}
	return "standard"
}

// PrimaryAddresses returns the primary NIC's first usable address of each family, or the zero Addr.
func (i *Instance) PrimaryAddresses() (ipv4, ipv6 netip.Addr) {
	return firstOfEachFamily(i.primaryNIC())
}

func firstOfEachFamily(addresses []netip.Addr) (ipv4, ipv6 netip.Addr) {
	for _, address := range slices.Backward(addresses) {
		if address.Is4() {
			ipv4 = address
		} else {
			ipv6 = address
		}
	}
	return ipv4, ipv6
}

// primaryNIC is the one whose address fetched the document, since IMDS answers no other and lists NICs in no
// fixed order. In a recording it is the first.
func (i *Instance) primaryNIC() []netip.Addr {
	if len(i.nics) == 0 {
		return nil
	}
	asked := slices.IndexFunc(i.nics, func(nic []netip.Addr) bool { return slices.Contains(nic, i.askedFrom) })
	return i.nics[max(asked, 0)]
}
