package cloudconfig

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"

	"azure-node-agent/agent/plaintext"
)

// EnvironmentVariable tells the providers where azurestackcloud.json is.
const EnvironmentVariable = "AZURE_ENVIRONMENT_FILEPATH"

// Environment is azurestackcloud.json: the endpoints of one Azure Stack Hub.
type Environment struct {
	ResourceManager   string `json:"resourceManagerEndpoint"`
	ActiveDirectory   string `json:"activeDirectoryEndpoint"`
	ServiceManagement string `json:"serviceManagementEndpoint"`
	TokenAudience     string `json:"tokenAudience"`
	RegistrySuffix    string `json:"containerRegistryDNSSuffix"`
	StorageSuffix     string `json:"storageEndpointSuffix"`
	// Content is the whole document in UTF-8, which is all that its readers take.
	Content []byte `json:"-"`
}

// ParseEnvironment checks that content has the endpoints that no provider can do without.
func ParseEnvironment(content []byte) (Environment, error) {
	var environment Environment
	content, err := plaintext.Decode(content)
	if err != nil || json.Unmarshal(content, &environment) != nil {
		return Environment{}, errors.New("is not a JSON object of endpoints")
	}
	for _, endpoint := range [][2]string{
		{KeyARMEndpoint, environment.ResourceManager}, {"activeDirectoryEndpoint", environment.ActiveDirectory},
	} {
		if u, err := url.Parse(endpoint[1]); err != nil || u.Host == "" {
			return Environment{}, fmt.Errorf("has no URL in %s", endpoint[0])
		}
	}
	environment.Content = content
	return environment, nil
}
