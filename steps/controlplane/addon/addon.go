// Package addon fills the placeholders in aks-engine's add-on manifests.
package addon

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"

	"azure-node-agent/agent/secret"
)

// Account is what the add-ons need from azure.json.
type Account struct {
	TenantID        string `json:"tenantId"`
	SubscriptionID  string `json:"subscriptionId"`
	ResourceGroup   string `json:"resourceGroup"`
	ClientID        string `json:"aadClientId"`
	ClientSecret    string `json:"aadClientSecret"`
	ManagedIdentity bool   `json:"useManagedIdentityExtension"`
}

// Addon is one manifest's placeholders.
type Addon struct {
	// Files are the names that the manifest has had.
	Files []string
	// Secret is set if the filled manifest holds a credential.
	Secret bool

	placeholders []placeholder
}

type placeholder struct {
	name, value string
	// lacks is the azure.json key without which there is no value.
	lacks string
}

// setting is an azure.json key and its value.
type setting [2]string

func firstEmpty(settings ...setting) string {
	for _, s := range settings {
		if s[1] == "" {
			return s[0]
		}
	}
	return ""
}

func encode(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// ClusterAutoscaler takes each value in base64, for a Secret.
func ClusterAutoscaler(a Account) Addon {
	encoded := func(name, key, value string, optional bool) placeholder {
		if optional {
			return placeholder{name: name, value: encode(value)}
		}
		return placeholder{name, encode(value), firstEmpty(setting{key, value})}
	}
	files := []string{"cluster-autoscaler.yaml", "cluster-autoscaler-deployment.yaml"}
	return Addon{Files: files, Secret: true, placeholders: []placeholder{
		encoded("<clientID>", "aadClientId", a.ClientID, a.ManagedIdentity),
		encoded("<clientSec>", "aadClientSecret", a.ClientSecret, a.ManagedIdentity),
		encoded("<tenantID>", "tenantId", a.TenantID, a.ManagedIdentity),
		encoded("<subID>", "subscriptionId", a.SubscriptionID, false),
		encoded("<rg>", "resourceGroup", a.ResourceGroup, false),
	}}
}

// ACIConnector takes an Azure SDK credentials file, and its serving certificate as PEM.
func ACIConnector(a Account, cert, key []byte) Addon {
	credentials, _ := json.Marshal(map[string]string{
		"clientId": a.ClientID, "clientSecret": a.ClientSecret, "tenantId": a.TenantID, "subscriptionId": a.SubscriptionID,
		"activeDirectoryEndpointUrl":     "https://login.microsoftonline.com",
		"resourceManagerEndpointUrl":     "https://management.azure.com/",
		"activeDirectoryGraphResourceId": "https://graph.windows.net/",
		"sqlManagementEndpointUrl":       "https://management.core.windows.net:8443/",
		"galleryEndpointUrl":             "https://gallery.azure.com/",
		"managementEndpointUrl":          "https://management.core.windows.net/",
	})
	secret.New(string(credentials))
	secret.New(string(key))
	lacks := firstEmpty(setting{"aadClientId", a.ClientID}, setting{"aadClientSecret", a.ClientSecret},
		setting{"tenantId", a.TenantID}, setting{"subscriptionId", a.SubscriptionID})
	files := []string{"aci-connector-deployment.yaml", "aci-connector.yaml"}
	return Addon{Files: files, Secret: true, placeholders: []placeholder{
		{"<creds>", encode(string(credentials)), lacks},
		{"<rgName>", a.ResourceGroup, firstEmpty(setting{"resourceGroup", a.ResourceGroup})},
		{name: "<cert>", value: encode(string(cert))},
		{name: "<key>", value: encode(string(key))},
	}}
}

// AzurePolicy takes the resource group's ID.
func AzurePolicy(a Account) Addon {
	return Addon{Files: []string{"azure-policy-deployment.yaml"}, placeholders: []placeholder{{
		"<resourceId>", "/subscriptions/" + a.SubscriptionID + "/resourceGroups/" + a.ResourceGroup,
		firstEmpty(setting{"subscriptionId", a.SubscriptionID}, setting{"resourceGroup", a.ResourceGroup}),
	}}}
}

// IsTemplate reports whether the manifest has a placeholder.
func (a Addon) IsTemplate(manifest []byte) bool {
	for _, p := range a.placeholders {
		if bytes.Contains(manifest, []byte(p.name)) {
			return true
		}
	}
	return false
}

// Fill replaces every placeholder.
func (a Addon) Fill(template []byte) ([]byte, error) {
	var pairs []string
	for _, p := range a.placeholders {
		if p.lacks != "" && bytes.Contains(template, []byte(p.name)) {
			return nil, fmt.Errorf("%s needs %s, which azure.json lacks", p.name, p.lacks)
		}
		pairs = append(pairs, p.name, p.value)
	}
	return []byte(strings.NewReplacer(pairs...).Replace(string(template))), nil
}
