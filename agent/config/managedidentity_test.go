package config_test

import (
	"fmt"
	"testing"

	"azure-node-agent/test/configtest"
)

const (
	namedCluster = configtest.Header + `cluster: {apiServer: "https://192.0.2.1:6443", ca: {file: /ca.crt}}`
	ownClientID  = "77777777-7777-7777-7777-777777777777"
)

func withAudience(audience string) string {
	return fmt.Sprintf("discovery: {managedIdentity: {audience: %q}}", audience)
}

func TestOnlyAnAudienceOfTheClustersOwnIsTaken(t *testing.T) {
	for _, audience := range []string{"api://my-cluster", "api://" + ownClientID, ownClientID} {
		_, found := configtest.Load(namedCluster, withAudience(audience))
		configtest.Findings(t, found)
	}
	for audience, want := range map[string]string{
		"":                                     "is required",
		"api://":                               "is required",
		"https://management.azure.com/":        "cannot be used: it is no api:// URI or client ID",
		"https://vault.azure.net":              "cannot be used: it is no api:// URI or client ID",
		"797F4846-BA00-4FD7-BA43-DAC1F8F63013": "cannot be used: its tokens work with Resource Manager",
		"api://6dae42f8-4368-4678-94ff-3960e28e3630": "cannot be used: its tokens work with every AKS cluster",
		"api://AzureADTokenExchange":                 "cannot be used: its tokens work with Entra's token exchange",
		"00000003-0000-0000-c000-000000000000":       "cannot be used: its tokens work with one of Microsoft's",
		"api://my-cluster/.default":                  "must be the application's URI alone",
	} {
		_, found := configtest.Load(namedCluster, withAudience(audience))
		configtest.Findings(t, found, "error: 1.yaml:1: discovery.managedIdentity.audience: "+want)
	}
}

func TestAJoinByManagedIdentityNeedsAVerifiedServerAndNoOtherWay(t *testing.T) {
	byIdentity := withAudience("api://my-cluster")
	_, found := configtest.Load(configtest.Header + byIdentity)
	if len(found) != 2 || found[0].Field != "cluster.apiServer" || found[1].Field != "cluster.ca" {
		t.Errorf("without a cluster: %v", found)
	}
	for layer, field := range map[string]string{
		configtest.TokenDiscovery:                                  "discovery",
		"discovery: {tlsBootstrapToken: " + configtest.Token + "}": "discovery",
		"discovery: {managedIdentity: {identity: pool1}}":          "discovery.managedIdentity.identity",
		"imds: {disabled: true}":                                   "discovery.managedIdentity",
	} {
		if _, found := configtest.Load(namedCluster, byIdentity, layer); len(found) != 1 || found[0].Field != field {
			t.Errorf("with %s: %v, want an error about %s", layer, found, field)
		}
	}
}
