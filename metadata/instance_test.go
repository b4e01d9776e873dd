package metadata_test

import (
	"slices"
	"strings"
	"testing"

	"azure-node-agent/metadata"
	"azure-node-agent/test/standin"
)

func parse(t *testing.T, document []byte) *metadata.Instance {
	t.Helper()
	instance, err := metadata.ParseInstance(document)
	if err != nil {
		t.Fatal(err)
	}
	return instance
}

func TestProviderIDAndVMType(t *testing.T) {
	for _, test := range []struct {
		vm             standin.VM
		ending, vmType string
	}{
		{standin.VM{ResourceGroup: "Prod-RG", Name: "Node-1"}, "virtualMachines/Node-1", "standard"},
		{standin.VM{ResourceGroup: "Prod", Name: "Prod-Node"}, "virtualMachines/prod-Node", "standard"},
		{standin.VM{ResourceGroup: "Compute", Name: "Node"}, "virtualMachines/Node", "standard"},
		{standin.VM{ResourceGroup: "RG", Name: "Pool_10", ScaleSet: "Pool"},
			"virtualMachineScaleSets/Pool/virtualMachines/10", "vmss"},
		{standin.VM{ResourceGroup: "RG", Name: "Pool_1a2B3c4d", ScaleSet: "Pool", Flexible: true},
			"virtualMachines/Pool_1a2B3c4d", "vmssflex"},
	} {
		test.vm.SubscriptionID = "ABC"
		instance := parse(t, test.vm.Document())
		want := "azure:///subscriptions/abc/resourceGroups/" + strings.ToLower(test.vm.ResourceGroup) +
			"/providers/Microsoft.Compute/" + test.ending
		if instance.ProviderID() != want || instance.VMType() != test.vmType {
			t.Errorf("got %s and %s, want %s and %s", instance.ProviderID(), instance.VMType(), want, test.vmType)
		}
	}
	for _, id := range []string{"", "resourceId",
		"/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/disks/d"} {
		if got := (&metadata.Instance{ResourceID: id}).ProviderID(); got != "" {
			t.Errorf("%q gave %q", id, got)
		}
	}
	if got := parse(t, []byte(`{"compute":{"virtualMachineScaleSet":{"id":"/a/Pool"}}}`)).ScaleSetName; got != "Pool" {
		t.Errorf("flexible scale set %q", got)
	}
}

func TestRegionAndZone(t *testing.T) {
	for zone, want := range map[string]string{"2": "eastus2-2", "": "1"} {
		instance := parse(t, standin.VM{Location: "EastUS2", Zone: zone, FaultDomain: "1"}.Document())
		if instance.Region() != "eastus2" || instance.Zone() != want {
			t.Errorf("got %s and %s, want zone %s", instance.Region(), instance.Zone(), want)
		}
	}
}

func TestPrimaryAddresses(t *testing.T) {
	for want, addresses := range map[string][]string{
		"10.1.0.4 invalid IP": {"10.1.0.4", "10.1.0.5"},
		"10.2.0.4 fd00::4":    {"", "junk", "169.254.0.9", " 10.2.0.4", "10.2.0.5", "fe80::1", "FD00::4", "fd00::5"},
		"invalid IP fd00::6":  {"fd00::6"},
	} {
		vm := standin.VM{NICs: []standin.NIC{{Addresses: addresses}, {Addresses: []string{"10.9.0.4", "fd09::4"}}}}
		if ipv4, ipv6 := parse(t, vm.Document()).PrimaryAddresses(); ipv4.String()+" "+ipv6.String() != want {
			t.Errorf("got %s %s, want %s", ipv4, ipv6, want)
		}
	}
}

func TestMissing(t *testing.T) {
	const address = "network.interface[].ipv4.ipAddress"
	specialised := standin.NewVM("node-1", "10.0.0.4")
	specialised.ComputerName = ""
	for _, test := range []struct {
		document string
		need     metadata.Need
		want     []string
	}{
		{string(specialised.Document()), 0, nil},
		{`{}`, 0, []string{"compute", address}},
		{`{"compute":{}}`, metadata.NeedName, []string{"compute"}},
		{`{}`, metadata.NeedAddresses, []string{address}},
		{`{"compute":{"name":"a"}}`, metadata.NeedName, nil},
		{`{"compute":{"vmId":"a"}}`, metadata.NeedName, []string{"compute.osProfile.computerName"}},
		{`{"compute":{"vmId":"a"}}`, metadata.NeedAll &^ metadata.NeedName &^ metadata.NeedAddresses, []string{
			"compute.resourceId", "compute.subscriptionId", "compute.resourceGroupName",
			"compute.location", "compute.vmSize", "compute.azEnvironment",
		}},
	} {
		if got := parse(t, []byte(test.document)).Missing(test.need); !slices.Equal(got, test.want) {
			t.Errorf("%s, need %b: got %q, want %q", test.document, test.need, got, test.want)
		}
	}
}

func TestLookupCloud(t *testing.T) {
	for name, want := range map[string]string{
		"AZUREPUBLICCLOUD": "AzurePublicCloud vault.azure.net", "AzureCloud": "AzurePublicCloud vault.azure.net",
		"azurechinacloud":        "AzureChinaCloud vault.azure.cn",
		"AzureUSGovernment":      "AzureUSGovernmentCloud vault.usgovcloudapi.net",
		"AzureUSGovernmentCloud": "AzureUSGovernmentCloud vault.usgovcloudapi.net",
		"AzureStack":             "AzureStackCloud ", "AzureStackCloud": "AzureStackCloud ",
	} {
		if cloud, err := metadata.LookupCloud(name); err != nil || cloud.Name+" "+cloud.VaultSuffix != want {
			t.Errorf("%s: got %+v, %v", name, cloud, err)
		}
	}
	for _, name := range []string{"", "AzureGermanCloud"} {
		_, err := metadata.LookupCloud(name)
		wantError(t, err, `"`+name+`"`, "AzurePublicCloud", "AzureChinaCloud", "AzureUSGovernmentCloud", "AzureStackCloud")
	}
}
