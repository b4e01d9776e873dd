package cloudconfig

import (
	"bytes"
	"encoding/asn1"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"

	"azure-node-agent/agent/plaintext"
	"azure-node-agent/agent/secret"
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

// ParseClientCert returns a PKCS#12 file that is given as it is or, as Key Vault gives it, in base64.
func ParseClientCert(content []byte) ([]byte, error) {
	if !isPKCS12(content) {
		text, _ := plaintext.Decode(content)
		decoded, err := base64.StdEncoding.DecodeString(string(bytes.Join(bytes.Fields(text), nil)))
		if err != nil || !isPKCS12(decoded) {
			return nil, errors.New("is not PKCS#12 or base64 of it; `openssl pkcs12 -export` converts PEM")
		}
		content = decoded
	}
	secret.New(base64.StdEncoding.EncodeToString(content))
	return content, nil
}

// isPKCS12 looks only at the envelope: which ciphers will do is for the provider to say.
func isPKCS12(content []byte) bool {
	var envelope struct {
		Version int
		Content asn1.RawValue
	}
	_, err := asn1.Unmarshal(content, &envelope)
	return err == nil && envelope.Version == 3
}
