package azurecni

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"azure-node-agent/agent/fault"
	"azure-node-agent/steps/internal/cloudconfig"
)

// Login is a service principal on one Azure Stack Hub.
type Login struct {
	Stamp cloudconfig.Environment
	// Settings are azure.json. Its tenantId is "adfs" where the stamp uses AD FS.
	Settings cloudconfig.Document
	// Certificate is PEM or PKCS#12, for a principal without a secret.
	Certificate []byte
}

// ARM reads network resources from Resource Manager.
type ARM struct {
	endpoint   *url.URL
	apiVersion string
	pipeline   runtime.Pipeline
}

// Connect signs in.
func Connect(ctx context.Context, login Login, apiVersion string, transport http.RoundTripper) (*ARM, error) {
	stamp := login.Stamp
	endpoint, err := url.Parse(stamp.ResourceManager)
	audience := cmp.Or(stamp.ServiceManagement, stamp.TokenAudience)
	if err != nil || endpoint.Scheme != "https" || audience == "" {
		return nil, fault.New(fault.Usage,
			"Azure CNI needs the stamp's resourceManagerEndpoint and serviceManagementEndpoint").
			Fix("set cloudProvider.environment to its azurestackcloud.json")
	}
	authority := strings.TrimSuffix(strings.TrimRight(stamp.ActiveDirectory, "/"), "/adfs")
	options := policy.ClientOptions{
		Cloud:     cloud.Configuration{ActiveDirectoryAuthorityHost: authority},
		Transport: &http.Client{Transport: transport},
		Retry: policy.RetryOptions{
			MaxRetries: 8, RetryDelay: 100 * time.Millisecond, MaxRetryDelay: time.Minute, TryTimeout: time.Minute,
		},
	}
	scopes := []string{audience + "/.default"}
	credential, err := login.credential(options)
	if err == nil {
		_, err = credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: scopes})
	}
	if err != nil {
		return nil, fault.New(fault.StackToken, "cannot sign in to %s: %s", stamp.ActiveDirectory, loginFailure(err)).
			Fix("check tenantId, aadClientId and its secret or certificate in cloudProvider, " +
				"and that trustedCAs has the stamp's root")
	}
	signed := runtime.PipelineOptions{PerRetry: []policy.Policy{runtime.NewBearerTokenPolicy(credential, scopes, nil)}}
	return &ARM{endpoint, apiVersion, runtime.NewPipeline("azure-node-agent", "v1", signed, &options)}, nil
}

// credential never asks the public cloud about the authority: a stamp may have no way there.
func (l Login) credential(options policy.ClientOptions) (azcore.TokenCredential, error) {
	tenant, client := l.Settings.Text("tenantId"), l.Settings.Text("aadClientId")
	if secret := l.Settings.Text(cloudconfig.KeyClientSecret); secret != "" {
		return azidentity.NewClientSecretCredential(tenant, client, secret,
			&azidentity.ClientSecretCredentialOptions{ClientOptions: options, DisableInstanceDiscovery: true})
	}
	if l.Certificate == nil {
		return nil, errors.New("the config has no service principal's secret or certificate")
	}
	chain, key, err := azidentity.ParseCertificates(l.Certificate, []byte(l.Settings.Text(cloudconfig.KeyCertPassword)))
	if err != nil {
		return nil, fmt.Errorf("the client certificate: %w", err)
	}
	return azidentity.NewClientCertificateCredential(tenant, client, chain, key,
		&azidentity.ClientCertificateCredentialOptions{ClientOptions: options, DisableInstanceDiscovery: true})
}

// loginFailure shortens the SDK's page of text to one line.
func loginFailure(err error) string {
	text := err.Error()
	if refusal, ok := errors.AsType[*azidentity.AuthenticationFailedError](err); ok && refusal.RawResponse != nil {
		var answer struct {
			Description string `json:"error_description"`
		}
		_ = runtime.UnmarshalAsJSON(refusal.RawResponse, &answer)
		text = refusal.RawResponse.Status + " " + answer.Description
	}
	first, _, _ := strings.Cut(text, "\n")
	return strings.TrimSpace(first)
}

func (a *ARM) address(resource string) string {
	address := a.endpoint.JoinPath(resource)
	address.RawQuery = url.Values{"api-version": {a.apiVersion}}.Encode()
	return address.String()
}

func (a *ARM) get(ctx context.Context, address string, into any) error {
	request, err := runtime.NewRequest(ctx, http.MethodGet, address)
	if err != nil {
		return err
	}
	response, err := a.pipeline.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return runtime.UnmarshalAsJSON(response, into)
	}
	var refusal struct {
		Error struct{ Code, Message string }
	}
	_ = runtime.UnmarshalAsJSON(response, &refusal)
	said := response.Status + " " + refusal.Error.Code + " " + refusal.Error.Message
	return errors.New(strings.Join(strings.Fields(said), " "))
}

func armFault(code fault.Code, resource string, err error) error {
	return fault.New(code, "cannot read %s from Resource Manager: %w", resource, err).
		Fix("check that the service principal may read it, and that the stamp serves network.apiVersion")
}
