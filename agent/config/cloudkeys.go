package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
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
	// InTree and OutOfTree say which providers read it. The KMS plugin's keys have neither.
	InTree, OutOfTree bool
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
	both := CloudKey{InTree: true, OutOfTree: true}
	add(CloudKey{InTree: true, OutOfTree: true, Credential: true}, CloudString, `aadClientSecret aadClientCertPassword`)
	add(both, CloudString, `cloud tenantId subscriptionId aadClientId aadClientCertPath userAssignedIdentityID
		identitySystem resourceManagerEndpoint networkResourceTenantID networkResourceSubscriptionID
		resourceGroup location vmType vnetName vnetResourceGroup subnetName securityGroupName
		securityGroupResourceGroup routeTableName routeTableResourceGroup primaryAvailabilitySetName
		primaryScaleSetName cloudConfigType tags loadBalancerSku loadBalancerName loadBalancerResourceGroup
		preConfiguredBackendPoolLoadBalancerTypes`)
	add(both, CloudBool, `useInstanceMetadata useManagedIdentityExtension cloudProviderBackoff cloudProviderRateLimit
		disableAvailabilitySetNodes excludeMasterFromStandardLB disableOutboundSNAT`)
	add(both, CloudInt, `cloudProviderBackoffRetries cloudProviderBackoffDuration cloudProviderRateLimitBucket
		cloudProviderRateLimitBucketWrite maximumLoadBalancerRuleCount vmCacheTTLInSeconds vmssCacheTTLInSeconds
		vmssVirtualMachinesCacheTTLInSeconds loadBalancerCacheTTLInSeconds nsgCacheTTLInSeconds
		routeTableCacheTTLInSeconds`)
	add(both, CloudFloat, `cloudProviderBackoffExponent cloudProviderBackoffJitter cloudProviderRateLimitQPS
		cloudProviderRateLimitQPSWrite`)

	outOfTree := CloudKey{OutOfTree: true}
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

	inTree := CloudKey{InTree: true}
	add(inTree, CloudString, `cloudProviderBackoffMode`)
	add(inTree, CloudBool, `enableMultipleStandardLoadBalancers`)
	add(inTree, CloudInt, `availabilitySetNodesCacheTTLInSeconds`)
	add(inTree, CloudObject, `routeRateLimit subnetsRateLimit interfaceRateLimit routeTableRateLimit
		loadBalancerRateLimit publicIPAddressRateLimit securityGroupRateLimit virtualMachineRateLimit
		storageAccountRateLimit diskRateLimit snapshotRateLimit virtualMachineScaleSetRateLimit
		virtualMachineSizesRateLimit`)

	add(CloudKey{}, CloudString, `providerVaultName providerKeyName providerKeyVersion`)
	return keys
})

// cloudChoices has the values of the azure.json keys that the agent itself acts on.
var cloudChoices = map[string][]string{
	"cloudConfigType": {"file", "secret", "merge"},
	"vmType":          {"standard", "vmss", "vmssflex"},
}

// aksEngineSpellings are kept, so that a migrated node's azure.json does not change.
var aksEngineSpellings = []string{"cloudProviderRatelimit", "cloudProviderRatelimitQPSWrite", "cloudProviderRatelimitBucketWrite"}

// LookupCloudKey finds a key in any letter case. Its Name is the spelling to write: the usual one,
// unless name is one of aks-engine's three spellings with "Ratelimit".
func LookupCloudKey(name string) (CloudKey, bool) {
	key, ok := cloudKeys()[strings.ToLower(name)]
	if slices.Contains(aksEngineSpellings, name) {
		key.Name = name
	}
	return key, ok
}

func cloudKeyNames() []string {
	var names []string
	for _, key := range cloudKeys() {
		names = append(names, key.Name)
	}
	slices.Sort(names)
	return names
}

// cloudTag is the config tag that a key's Value would have.
func cloudTag(name string) string {
	switch key, known := LookupCloudKey(name); {
	case key.Credential:
		return tagSecret
	case known:
		return tagPublic
	}
	return ""
}

// Encode gives text the key's type. An object or a list is given as JSON. The zero CloudKey,
// which stands for an unknown key, takes text as a string.
func (k CloudKey) Encode(text string) (json.RawMessage, error) {
	value, err := k.parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s %w", k.Name, err)
	}
	return compactJSON(value)
}

func (k CloudKey) parse(text string) (any, error) {
	trimmed := strings.TrimSpace(text)
	switch k.Type {
	case CloudBool:
		return parseBool(trimmed)
	case CloudInt:
		return parseInt(trimmed)
	case CloudFloat:
		return parseFloat(trimmed)
	case CloudObject, CloudList:
		opening := map[CloudType]string{CloudObject: "{", CloudList: "["}[k.Type]
		if !json.Valid([]byte(trimmed)) || !strings.HasPrefix(trimmed, opening) {
			return nil, errors.New("must be a JSON " + string(k.Type))
		}
		return json.RawMessage(trimmed), nil
	default:
		// "" stands for the default.
		if choices, ok := cloudChoices[k.Name]; ok && text != "" {
			if text = strings.ToLower(text); !slices.Contains(choices, text) {
				return nil, notOneOf(text, choices)
			}
		}
		return text, nil
	}
}

// compactJSON is json.Marshal without the escapes for HTML, which would hide a secret from
// secret.Redact and make a diff hard to read.
func compactJSON(value any) (json.RawMessage, error) {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return json.RawMessage(strings.TrimSuffix(b.String(), "\n")), err
}
