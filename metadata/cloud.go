package metadata

import (
	"fmt"
	"strings"
)

// The names of the clouds, as azure.json spells them.
const (
	PublicCloud       = "AzurePublicCloud"
	ChinaCloud        = "AzureChinaCloud"
	USGovernmentCloud = "AzureUSGovernmentCloud"
	StackHubCloud     = "AzureStackCloud"
)

// Cloud is one of Azure's clouds. On Azure Stack Hub the suffixes differ by
// installation, and are empty.
type Cloud struct {
	// Name is azure.json's spelling.
	Name string
	// VaultSuffix is the DNS domain of its key vaults, without a leading dot.
	VaultSuffix string
	// RegistrySuffix is the DNS domain of its container registries, without a leading dot.
	RegistrySuffix string
}

// LookupCloud finds a cloud by any name that IMDS, azure.json or Azure's
// command-line tools use for it, in any letter case.
func LookupCloud(name string) (Cloud, error) {
	switch strings.ToLower(strings.TrimSpace(name)) {
	case "azurepubliccloud", "azurepublic", "azurecloud":
		return Cloud{PublicCloud, "vault.azure.net", "azurecr.io"}, nil
	case "azurechinacloud", "azurechina":
		return Cloud{ChinaCloud, "vault.azure.cn", "azurecr.cn"}, nil
	case "azureusgovernmentcloud", "azureusgovernment", "azuregovernment":
		return Cloud{USGovernmentCloud, "vault.usgovcloudapi.net", "azurecr.us"}, nil
	case "azurestackcloud", "azurestack", "azurestackhub":
		return Cloud{Name: StackHubCloud}, nil
	}
	return Cloud{}, fmt.Errorf("unknown cloud %q; use %s, %s, %s or %s",
		name, PublicCloud, ChinaCloud, USGovernmentCloud, StackHubCloud)
}
