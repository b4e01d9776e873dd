package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"azure-node-agent/agent/config/encode"
	"azure-node-agent/agent/config/internal/scalar"
	"azure-node-agent/agent/config/internal/shape"
)

// CloudType is the JSON type of an azure.json key.
type CloudType string

// The types, by their JSON Schema names.
const (
	CloudString CloudType = "string"
	CloudBool   CloudType = "boolean"
	CloudInt    CloudType = "integer"
	CloudFloat  CloudType = "number"
	CloudObject CloudType = "object"
	CloudList   CloudType = "array"
)

// CloudKey is a known key of azure.json.
type CloudKey struct {
	Name string
	Type CloudType
	// InTree marks a key that the in-tree provider reads.
	InTree bool
	// Credential marks a key whose value is a secret.
	Credential bool
}

var cloudKeys = sync.OnceValue(func() map[string]CloudKey {
	keys := map[string]CloudKey{}
	add := func(readers CloudKey, typ CloudType, names string) {
		for name := range strings.FieldsSeq(names) {
			readers.Name, readers.Type = name, typ
			keys[strings.ToLower(name)] = readers
		}
	}
	inTree := CloudKey{InTree: true}
	add(CloudKey{InTree: true, Credential: true}, CloudString, `aadClientSecret aadClientCertPassword`)
	add(inTree, CloudString, `cloud tenantId subscriptionId aadClientId aadClientCertPath userAssignedIdentityID
		identitySystem resourceManagerEndpoint networkResourceTenantID networkResourceSubscriptionID
		resourceGroup location vmType vnetName vnetResourceGroup subnetName securityGroupName
		securityGroupResourceGroup routeTableName routeTableResourceGroup primaryAvailabilitySetName
		primaryScaleSetName cloudConfigType tags loadBalancerSku loadBalancerName loadBalancerResourceGroup
		preConfiguredBackendPoolLoadBalancerTypes cloudProviderBackoffMode`)
	add(inTree, CloudBool, `useInstanceMetadata useManagedIdentityExtension cloudProviderBackoff cloudProviderRateLimit
		disableAvailabilitySetNodes excludeMasterFromStandardLB disableOutboundSNAT enableMultipleStandardLoadBalancers`)
	add(inTree, CloudInt, `cloudProviderBackoffRetries cloudProviderBackoffDuration cloudProviderRateLimitBucket
		cloudProviderRateLimitBucketWrite maximumLoadBalancerRuleCount vmCacheTTLInSeconds vmssCacheTTLInSeconds
		vmssVirtualMachinesCacheTTLInSeconds loadBalancerCacheTTLInSeconds nsgCacheTTLInSeconds
		routeTableCacheTTLInSeconds availabilitySetNodesCacheTTLInSeconds`)
	add(inTree, CloudFloat, `cloudProviderBackoffExponent cloudProviderBackoffJitter cloudProviderRateLimitQPS
		cloudProviderRateLimitQPSWrite`)
	add(inTree, CloudObject, `routeRateLimit subnetsRateLimit interfaceRateLimit routeTableRateLimit
		loadBalancerRateLimit publicIPAddressRateLimit securityGroupRateLimit virtualMachineRateLimit
		storageAccountRateLimit diskRateLimit snapshotRateLimit virtualMachineScaleSetRateLimit
		virtualMachineSizesRateLimit`)

	outOfTree := CloudKey{}
	add(outOfTree, CloudString, `aadFederatedTokenFile aadMSIDataPlaneIdentityPath userAgent extendedLocationName
		extendedLocationType privateLinkServiceResourceGroup systemTags loadBalancerBackendPoolConfigurationType
		clusterServiceLoadBalancerHealthProbeMode clusterServiceSharedLoadBalancerHealthProbePath`)
	add(outOfTree, CloudBool, `useFederatedWorkloadIdentityExtension enableVmssFlexNodes disableAzureStackCloud
		disableAPICallCache enableMinimumRetryAfter enableMigrateToIPBasedBackendPoolAPI
		enableIPTagMutationForExistingPublicIP listVmssVirtualMachinesWithoutInstanceView serviceGatewayEnabled`)
	add(outOfTree, CloudInt, `availabilitySetsCacheTTLInSeconds nonVmssUniformNodesCacheTTLInSeconds
		vmssFlexCacheTTLInSeconds vmssFlexVMCacheTTLInSeconds plsCacheTTLInSeconds publicIPCacheTTLInSeconds
		routeUpdateIntervalInSeconds routeUpdateWaitingInSeconds loadBalancerBackendPoolUpdateIntervalInSeconds
		nodeInstanceNotFoundGracePeriodInSeconds putVMSSVMBatchSize clusterServiceSharedLoadBalancerHealthProbePort`)
	add(outOfTree, CloudObject, `tagsMap auxiliaryTokenProvider`)
	add(outOfTree, CloudList, `multipleStandardLoadBalancerConfigurations`)

	// The KMS plugin's.
	add(CloudKey{}, CloudString, `providerVaultName providerKeyName providerKeyVersion`)
	return keys
})

var cloudChoices = map[string][]string{
	"cloudConfigType": {"file", "secret", "merge"},
	"vmType":          {"standard", "vmss", "vmssflex"},
}

// cloudPathKeys name files on the node.
var cloudPathKeys = []string{"aadClientCertPath", "aadFederatedTokenFile"}

// aksEngineSpellings are kept, so that a migrated node's azure.json does not change.
var aksEngineSpellings = []string{
	"cloudProviderRatelimit", "cloudProviderRatelimitQPSWrite", "cloudProviderRatelimitBucketWrite",
}

// LookupCloudKey finds a key in any letter case. Its Name is the spelling to write: the usual one,
// unless name is one of aks-engine's three spellings with "Ratelimit".
func LookupCloudKey(name string) (CloudKey, bool) {
	key, ok := cloudKeys()[strings.ToLower(name)]
	if slices.Contains(aksEngineSpellings, name) {
		key.Name = name
	}
	return key, ok
}

// CloudKeyNames lists the known keys, in each spelling that is kept.
func CloudKeyNames() []string {
	names := slices.Clone(aksEngineSpellings)
	for _, key := range cloudKeys() {
		names = append(names, key.Name)
	}
	return names
}

// Tag is the config tag that the key's Value would have.
func (k CloudKey) Tag() shape.Tag {
	switch {
	case k.Credential:
		return shape.Secret
	case k.Type != "":
		return shape.Public
	}
	return ""
}

// Choices has the values of a key that the agent itself acts on, and is nil for any other.
func (k CloudKey) Choices() []string { return cloudChoices[k.Name] }

// Encode gives text the key's type. An object or a list is given as JSON. The zero CloudKey,
// which stands for an unknown key, takes text as a string.
func (k CloudKey) Encode(text string) (json.RawMessage, error) {
	value, err := k.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s %w", k.Name, err)
	}
	return encode.CompactJSON(value)
}

// Parse is Encode for a Go value, and its error does not name the key.
func (k CloudKey) Parse(text string) (any, error) {
	trimmed := strings.TrimSpace(text)
	switch k.Type {
	case CloudBool:
		return scalar.Bool(trimmed)
	case CloudInt:
		return scalar.Int(trimmed)
	case CloudFloat:
		return scalar.Float(trimmed)
	case CloudObject, CloudList:
		opening := map[CloudType]string{CloudObject: "{", CloudList: "["}[k.Type]
		if !json.Valid([]byte(trimmed)) || !strings.HasPrefix(trimmed, opening) {
			return nil, errors.New("must be a JSON " + string(k.Type))
		}
		return json.RawMessage(trimmed), nil
	}
	// "" stands for the default.
	if k.Choices() == nil || text == "" {
		return text, nil
	}
	return strings.ToLower(text), RequireOneOf(strings.ToLower(text), k.Choices())
}
