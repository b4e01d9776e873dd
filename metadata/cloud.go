package metadata

import (
	"fmt"
	"strings"
)

// The names of the clouds, as azure.json spells them.
const (
	PublicCloud       = "AzurePublicCloud"
	chinaCloud        = "AzureChinaCloud"
	usGovernmentCloud = "AzureUSGovernmentCloud"
	StackHubCloud     = "AzureStackCloud"
)

// Cloud is one of Azure's clouds.
type Cloud struct {
	// Name is azure.json's spelling.
	Name string
	// VaultSuffix is the DNS domain of its key vaults, without a leading dot. On Azure Stack Hub it
	// differs by installation, and is empty.
	VaultSuffix string
}

// LookupCloud finds a cloud by any name that IMDS, azure.json or Azure's
// command-line tools use for it, in any letter case.
func LookupCloud(name string) (Cloud, error) {
	switch strings.ToLower(strings.TrimSpace(name)) {
	case "azurepubliccloud", "azurepublic", "azurecloud":
		return Cloud{PublicCloud, "vault.azure.net"}, nil
	case "azurechinacloud", "azurechina":
		return Cloud{chinaCloud, "vault.azure.cn"}, nil
	case "azureusgovernmentcloud", "azureusgovernment", "azuregovernment":
		return Cloud{usGovernmentCloud, "vault.usgovcloudapi.net"}, nil
	case "azurestackcloud", "azurestack", "azurestackhub":
		return Cloud{Name: StackHubCloud}, nil
	}
	return Cloud{}, fmt.Errorf("unknown cloud %q; use %s, %s, %s or %s",
		name, PublicCloud, chinaCloud, usGovernmentCloud, StackHubCloud)
}
