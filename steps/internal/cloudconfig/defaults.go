package cloudconfig

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"azure-node-agent/agent/config"
	"azure-node-agent/metadata"
)

// The keys that callers act on.
const (
	KeyCloud            = "cloud"
	KeyType             = "cloudConfigType"
	KeyClientSecret     = "aadClientSecret"
	KeyCertPath         = "aadClientCertPath"
	KeyCertPassword     = "aadClientCertPassword"
	KeyManagedIdentity  = "useManagedIdentityExtension"
	KeyIdentityID       = "userAssignedIdentityID"
	KeyWorkloadIdentity = "useFederatedWorkloadIdentityExtension"
	KeyARMEndpoint      = "resourceManagerEndpoint"
	KeyVMType           = "vmType"
	keyUseIMDS          = "useInstanceMetadata"
)

// The values of cloudConfigType, other than the default, merge.
const (
	TypeFile   = "file"
	TypeSecret = "secret"
)

// Where a cluster keeps its cloud config.
const (
	SecretNamespace = "kube-system"
	SecretName      = "azure-cloud-provider"
	SecretKey       = "cloud-config"
)

// FillFrom gives the keys that are missing or empty what is known of the VM and its cloud.
func (d Document) FillFrom(vm *metadata.Instance, cloud metadata.Cloud) {
	for name, value := range map[string]string{
		KeyCloud:         cloud.Name,
		"subscriptionId": vm.SubscriptionID,
		"resourceGroup":  vm.ResourceGroup,
		"location":       vm.Region(),
	} {
		if d.Text(name) == "" && value != "" {
			d.Put(name, value)
		}
	}
	if strings.EqualFold(d.Text("identitySystem"), "adfs") {
		d.Put("tenantId", "adfs")
	}
}

// WithVMType returns a copy that is sure to have a vmType, because the two providers' defaults differ.
func (d Document) WithVMType(fallback string) Document {
	settled := maps.Clone(d)
	settled.Put(KeyVMType, cmp.Or(d.Text(KeyVMType), fallback))
	return settled
}

// SettleCloud spells the cloud's name as the providers do. They take any other for the public cloud.
func (d Document) SettleCloud() (metadata.Cloud, error) {
	cloud, err := metadata.LookupCloud(cmp.Or(d.Text(KeyCloud), metadata.PublicCloud))
	if err == nil && d.Text(KeyCloud) != "" {
		d.Put(KeyCloud, cloud.Name)
	}
	return cloud, err
}

// PreferIMDS lets a provider answer for its own node without Resource Manager. It reports false if
// the document forbids that.
func (d Document) PreferIMDS() bool {
	if !d.Has(keyUseIMDS) {
		d.Put(keyUseIMDS, true)
	}
	return d.IsTrue(keyUseIMDS)
}

var secretName = regexp.MustCompile(`(?i)secret|password|token`)

// IsCredential reports whether a setting stays off a node that gets no credentials. A key that
// the agent does not know counts if its name suggests a secret or its value is a reference.
func IsCredential(name string, setting config.CloudSetting) bool {
	key, known := config.LookupCloudKey(name)
	if known {
		return key.Credential || key.Name == KeyCertPath
	}
	return setting.Value.IsSet() || secretName.MatchString(name)
}

// Lacks returns those of the keys that are missing or empty.
func (d Document) Lacks(names ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return d.Text(name) != "" })
}
