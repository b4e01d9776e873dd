// Package addon fills the placeholders in aks-engine's add-on manifests.
package addon

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"azure-node-agent/agent/secret"
	"azure-node-agent/steps/internal/cloudconfig"
)

// Addon is one manifest's placeholders.
type Addon struct {
	// Files are the names that the manifest has had.
	Files []string
	// Secret is set if the filled manifest holds a credential.
	Secret bool
	// Generated is set if it holds a key that has just been made.
	Generated bool

	placeholders []placeholder
}

type placeholder struct {
	name, value string
	// lacks are the azure.json keys without which there is no value.
	lacks []string
}

func encode(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// ClusterAutoscaler takes each value in base64, for a Secret.
func ClusterAutoscaler(account cloudconfig.Document) Addon {
	encoded := func(name, key string, optional bool) placeholder {
		if optional {
			return placeholder{name: name, value: encode(account.Text(key))}
		}
		return placeholder{name, encode(account.Text(key)), account.Lacks(key)}
	}
	hasIdentity := account.IsTrue("useManagedIdentityExtension")
	files := []string{"cluster-autoscaler.yaml", "cluster-autoscaler-deployment.yaml"}
	return Addon{Files: files, Secret: true, placeholders: []placeholder{
		encoded("<clientID>", "aadClientId", hasIdentity),
		encoded("<clientSec>", "aadClientSecret", hasIdentity),
		encoded("<tenantID>", "tenantId", hasIdentity),
		encoded("<subID>", "subscriptionId", false),
		encoded("<rg>", "resourceGroup", false),
	}}
}

// ACIConnector takes an Azure SDK credentials file, and its serving certificate as PEM.
func ACIConnector(account cloudconfig.Document, cert, key []byte) Addon {
	credentials, _ := json.Marshal(map[string]string{
		"clientId": account.Text("aadClientId"), "clientSecret": account.Text("aadClientSecret"),
		"tenantId": account.Text("tenantId"), "subscriptionId": account.Text("subscriptionId"),
		"activeDirectoryEndpointUrl":     "https://login.microsoftonline.com",
		"resourceManagerEndpointUrl":     "https://management.azure.com/",
		"activeDirectoryGraphResourceId": "https://graph.windows.net/",
		"sqlManagementEndpointUrl":       "https://management.core.windows.net:8443/",
		"galleryEndpointUrl":             "https://gallery.azure.com/",
		"managementEndpointUrl":          "https://management.core.windows.net/",
	})
	secret.New(string(credentials))
	secret.New(string(key))
	lacks := account.Lacks("aadClientId", "aadClientSecret", "tenantId", "subscriptionId")
	files := []string{"aci-connector-deployment.yaml", "aci-connector.yaml"}
	return Addon{Files: files, Secret: true, placeholders: []placeholder{
		{"<creds>", encode(string(credentials)), lacks},
		{"<rgName>", account.Text("resourceGroup"), account.Lacks("resourceGroup")},
		{name: "<cert>", value: encode(string(cert))},
		{name: "<key>", value: encode(string(key))},
	}}
}

// AzurePolicy takes the resource group's ID.
func AzurePolicy(account cloudconfig.Document) Addon {
	id := "/subscriptions/" + account.Text("subscriptionId") + "/resourceGroups/" + account.Text("resourceGroup")
	return Addon{Files: []string{"azure-policy-deployment.yaml"}, placeholders: []placeholder{
		{"<resourceId>", id, account.Lacks("subscriptionId", "resourceGroup")},
	}}
}

// IsTemplate reports whether the manifest has a placeholder.
func (a Addon) IsTemplate(manifest []byte) bool {
	return slices.ContainsFunc(a.placeholders, func(p placeholder) bool {
		return bytes.Contains(manifest, []byte(p.name))
	})
}

// Fill replaces every placeholder.
func (a Addon) Fill(template []byte) ([]byte, error) {
	var pairs []string
	for _, p := range a.placeholders {
		if len(p.lacks) > 0 && bytes.Contains(template, []byte(p.name)) {
			return nil, fmt.Errorf("%s needs %s, which azure.json lacks", p.name, p.lacks[0])
		}
		pairs = append(pairs, p.name, p.value)
	}
	return []byte(strings.NewReplacer(pairs...).Replace(string(template))), nil
}
