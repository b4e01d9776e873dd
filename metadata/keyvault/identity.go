package keyvault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"azure-node-agent/agent/retry"
	"azure-node-agent/metadata"
	"azure-node-agent/metadata/internal/request"
)

const (
	// IMDS wants at least a second after a 5xx, and jitter can halve a pause.
	firstTokenPause   = 2 * time.Second
	longestTokenPause = 8 * time.Second
	tokenMargin       = 5 * time.Minute
)

// identity is the VM's managed identity. It gives tokens for the cloud's vaults
// and for nothing else.
type identity struct {
	// name is for messages.
	name       string
	resource   string
	endpoint   *url.URL
	transport  http.RoundTripper
	credential azcore.TokenCredential
	token      *shared[azcore.AccessToken]
	// failure is why the last request failed, which azidentity would flatten to
	// text. token admits one attempt at a time.
	failure error
	// refused says that the failure was IMDS knowing no such identity, or several.
	refused bool
	// fallback is the identity to try then.
	fallback string
}

func newIdentity(options Options) (*identity, error) {
	endpoint, err := metadata.ParseEndpoint(options.IMDSEndpoint)
	if err != nil {
		return nil, err
	}
	i := &identity{
		resource:  "https://" + options.Cloud.VaultSuffix,
		endpoint:  endpoint,
		transport: cmp.Or(options.IMDSTransport, request.Direct()),
		token:     newShared[azcore.AccessToken](firstTokenPause, longestTokenPause, options.OnRetry),
	}
	i.token.stale = func(token azcore.AccessToken) bool { return time.Until(token.ExpiresOn) < tokenMargin }
	id := strings.TrimSpace(options.Identity)
	if id == "" {
		i.fallback = strings.TrimSpace(options.FallbackIdentity)
	}
	return i, i.become(id)
}

// become takes a client ID, a resource ID, or "" for the default.
func (i *identity) become(id string) (err error) {
	i.name = "the VM's default identity"
	sdkOptions := azidentity.ManagedIdentityCredentialOptions{ClientOptions: clientOptions(i)}
	if id != "" {
		i.name = "identity " + request.OneLine(id)
		sdkOptions.ID = azidentity.ClientID(id)
		if strings.HasPrefix(id, "/") {
			sdkOptions.ID = azidentity.ResourceID(id)
		}
	}
	if i.credential, err = newIMDSCredential(&sdkOptions); err != nil {
		return fmt.Errorf("set up %s: %w", i.name, err)
	}
	return nil
}

var environmentMu sync.Mutex

// newIMDSCredential hides the variables that make azidentity speak App Service's
// or Cloud Shell's protocol. It has no option for that, and chooses only here.
func newIMDSCredential(options *azidentity.ManagedIdentityCredentialOptions) (azcore.TokenCredential, error) {
	environmentMu.Lock()
	defer environmentMu.Unlock()
	for _, name := range []string{"IDENTITY_ENDPOINT", "MSI_ENDPOINT"} {
		if value := os.Getenv(name); value != "" {
			if err := os.Unsetenv(name); err != nil {
				return nil, err
			}
			defer func() { _ = os.Setenv(name, value) }()
		}
	}
	return azidentity.NewManagedIdentityCredential(options)
}

// GetToken implements azcore.TokenCredential. It ignores the scope asked for,
// which comes from a server's challenge.
func (i *identity) GetToken(ctx context.Context, _ policy.TokenRequestOptions) (azcore.AccessToken, error) {
	token, err := i.vaultToken(ctx)
	// That has had its retries, so the request that needs the token has none to add.
	return token, retry.Stop(err)
}

func (i *identity) vaultToken(ctx context.Context) (azcore.AccessToken, error) {
	return i.token.get(ctx, func(ctx context.Context) (azcore.AccessToken, error) {
		token, err := i.ask(ctx)
		if i.refused && i.fallback != "" {
			if err := i.become(i.fallback); err != nil {
				return token, retry.Stop(err)
			}
			i.name, i.fallback = i.name+" (from userAssignedIdentityID, as the VM has no default identity)", ""
			return i.ask(ctx)
		}
		if err == nil {
			// From here on others read the name.
			i.fallback = ""
		}
		return token, err
	})
}

func (i *identity) ask(ctx context.Context) (azcore.AccessToken, error) {
	i.failure, i.refused = nil, false
	// Any claims bypass azidentity's process-wide cache, which would keep a
	// daemon on an identity that the VM no longer has. IMDS never sees them.
	uncached := policy.TokenRequestOptions{Scopes: []string{i.resource + "/.default"}, Claims: "{}"}
	token, err := i.credential.GetToken(ctx, uncached)
	if err == nil || i.failure != nil {
		return token, i.failure
	}
	// The SDK's words are left out, since they may quote the token.
	return token, i.explain(errors.New("its answer holds no token"))
}

// Do implements policy.Transporter. azidentity's IMDS address is a constant, so
// this is where the configured one takes its place.
func (i *identity) Do(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.URL.Scheme, req.URL.Host, req.Host = i.endpoint.Scheme, i.endpoint.Host, ""
	resp, _, err := request.AskIMDS(i.transport, req, attemptTimeout, i.explain)
	i.failure = err
	return resp, err
}

func (i *identity) explain(err error) error {
	if refusal, _ := errors.AsType[request.Refusal](err); refusal.Code == http.StatusBadRequest {
		i.refused = true
		return problem("IMDS has no token for "+i.name+" ("+err.Error()+")",
			"assign an identity to the VM or its scale set, "+
				"and set keyVault.identity to a user-assigned one's client ID or resource ID")
	}
	return problem("no token from IMDS at "+i.endpoint.String()+": "+err.Error(),
		"check that the VM reaches IMDS at that address and has a managed identity")
}
