package cse

import (
	"encoding/base64"
	"encoding/json"
	"errors"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/plaintext"
)

const clientSecret = "SERVICE_PRINCIPAL_CLIENT_SECRET"

// presence says when the script's azure.json has a key.
type presence int

const (
	always presence = iota
	// unlessEmpty is for what IMDS can supply.
	unlessEmpty
	// backoffV1 is for what backoff mode v2 has no use for.
	backoffV1
	// ifDefined is for what only later releases pass.
	ifDefined
)

var cloudVariables = []struct {
	key, variable string
	presence      presence
}{
	{"tenantId", "TENANT_ID", always},
	{"subscriptionId", "SUBSCRIPTION_ID", unlessEmpty},
	{"aadClientId", "SERVICE_PRINCIPAL_CLIENT_ID", always},
	{"resourceGroup", "RESOURCE_GROUP", unlessEmpty},
	{"location", "LOCATION", unlessEmpty},
	{"vmType", "VM_TYPE", unlessEmpty},
	{"subnetName", "SUBNET", always},
	{"securityGroupName", "NETWORK_SECURITY_GROUP", always},
	{"vnetName", "VIRTUAL_NETWORK", always},
	{"vnetResourceGroup", "VIRTUAL_NETWORK_RESOURCE_GROUP", always},
	{"routeTableName", "ROUTE_TABLE", always},
	{"primaryAvailabilitySetName", "PRIMARY_AVAILABILITY_SET", always},
	{"primaryScaleSetName", "PRIMARY_SCALE_SET", always},
	{"cloudProviderBackoffMode", "CLOUDPROVIDER_BACKOFF_MODE", always},
	{"cloudProviderBackoff", "CLOUDPROVIDER_BACKOFF", always},
	{"cloudProviderBackoffRetries", "CLOUDPROVIDER_BACKOFF_RETRIES", always},
	{"cloudProviderBackoffExponent", "CLOUDPROVIDER_BACKOFF_EXPONENT", backoffV1},
	{"cloudProviderBackoffDuration", "CLOUDPROVIDER_BACKOFF_DURATION", always},
	{"cloudProviderBackoffJitter", "CLOUDPROVIDER_BACKOFF_JITTER", backoffV1},
	{"cloudProviderRatelimit", "CLOUDPROVIDER_RATELIMIT", always},
	{"cloudProviderRateLimitQPS", "CLOUDPROVIDER_RATELIMIT_QPS", always},
	{"cloudProviderRateLimitBucket", "CLOUDPROVIDER_RATELIMIT_BUCKET", always},
	{"cloudProviderRatelimitQPSWrite", "CLOUDPROVIDER_RATELIMIT_QPS_WRITE", always},
	{"cloudProviderRatelimitBucketWrite", "CLOUDPROVIDER_RATELIMIT_BUCKET_WRITE", always},
	{"useManagedIdentityExtension", "USE_MANAGED_IDENTITY_EXTENSION", always},
	{"userAssignedIdentityID", "USER_ASSIGNED_IDENTITY_ID", always},
	{"useInstanceMetadata", "USE_INSTANCE_METADATA", always},
	{"loadBalancerSku", "LOAD_BALANCER_SKU", always},
	{"disableOutboundSNAT", "LOAD_BALANCER_DISABLE_OUTBOUND_SNAT", always},
	{"excludeMasterFromStandardLB", "EXCLUDE_MASTER_FROM_STANDARD_LB", always},
	{"providerVaultName", "KMS_PROVIDER_VAULT_NAME", always},
	{"maximumLoadBalancerRuleCount", "MAXIMUM_LOADBALANCER_RULE_COUNT", always},
	{"enableMultipleStandardLoadBalancers", "ENABLE_MULTIPLE_STANDARD_LOAD_BALANCERS", ifDefined},
	{"tags", "TAGS", ifDefined},
}

// cloudProvider gives the keys of the script's azure.json, all but the cloud's name.
func (r *reader) cloudProvider() config.CloudProvider {
	provider := config.CloudProvider{Config: map[string]config.CloudSetting{
		"providerKeyName":    textSetting("k8s"),
		"providerKeyVersion": textSetting(""),
	}}
	for _, v := range cloudVariables {
		key, _ := config.LookupCloudKey(v.key)
		text := r.text(v.variable)
		switch {
		// For an empty number or switch the script wrote invalid JSON.
		case text == "" && (v.presence == unlessEmpty || key.Type != config.CloudString):
		case v.presence == backoffV1 && r.is("CLOUDPROVIDER_BACKOFF_MODE", "v2"):
		case v.presence == ifDefined && !r.has(v.variable):
		default:
			encoded, err := key.Encode(text)
			if err != nil {
				r.fail(v.variable, "%v", errors.Unwrap(err))
			}
			provider.Config[v.key] = config.CloudSetting{JSON: encoded}
		}
	}
	if r.is("IDENTITY_SYSTEM", "adfs") {
		provider.Config["tenantId"] = textSetting("adfs")
	}
	switch text := r.text(clientSecret); {
	// Under a managed identity aks-engine passes "msi", which is no secret.
	case text == "" || text == "msi":
		provider.Config["aadClientSecret"] = textSetting(text)
	case r.is("AUTHENTICATION_METHOD", "client_certificate"):
		r.clientCertificate(&provider)
	default:
		provider.Config["aadClientSecret"] = config.CloudSetting{Value: r.reference(clientSecret)}
	}
	return provider
}

// clientCertificate unpacks the form in which Azure Stack Hub passes a service principal's certificate.
func (r *reader) clientCertificate(provider *config.CloudProvider) {
	var packed struct{ Data, Password string }
	decoded, err := base64.StdEncoding.DecodeString(r.text(clientSecret))
	if err == nil {
		decoded, err = plaintext.Decode(decoded)
	}
	if err != nil || json.Unmarshal(decoded, &packed) != nil || packed.Data == "" {
		r.fail(clientSecret,
			`must be base64 of {"data": PFX in base64, "password": ...}, since AUTHENTICATION_METHOD is client_certificate`)
		return
	}
	provider.ClientCert = r.derived(clientSecret+"_CERT", packed.Data)
	password := r.derived(clientSecret+"_PASSWORD", packed.Password)
	provider.Config["aadClientCertPassword"] = config.CloudSetting{Value: password}
}

func textSetting(text string) config.CloudSetting {
	encoded, _ := config.CloudKey{}.Encode(text)
	return config.CloudSetting{JSON: encoded}
}
