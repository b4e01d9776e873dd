// Package keyvault reads Azure Key Vault secrets with the VM's managed identity.
package keyvault

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/security/keyvault/azsecrets"

	"azure-node-agent/agent/fault"
	"azure-node-agent/metadata"
)

const (
	// apiVersion is older than the SDK's default, which reaches the sovereign
	// clouds late. Reading a secret is the same in both.
	apiVersion = "7.4"

	attemptTimeout    = 30 * time.Second
	firstVaultPause   = time.Second
	longestVaultPause = 16 * time.Second
)

// Options configure a Client.
type Options struct {
	// Cloud is the node's, from metadata.LookupCloud.
	Cloud metadata.Cloud
	// IMDSEndpoint is scheme://host[:port]. Empty means Azure's,
	// for which callers should ask metadata.OnAzure first.
	IMDSEndpoint string
	// Identity is a user-assigned identity's client ID or resource ID. Empty means
	// the VM's default: its system-assigned identity, or else its only user-assigned one.
	Identity string
	// FallbackIdentity is tried if Identity is empty and IMDS knows no default.
	FallbackIdentity string
	// AllowedHosts may be sent a token although they are not vaults of Cloud. Each
	// is host:port, or host for any port.
	AllowedHosts []string
	// Transport leads to vaults, and decides on proxy and trust. Nil means
	// http.DefaultTransport.
	Transport http.RoundTripper
	// IMDSTransport replaces the default, which never uses a proxy.
	IMDSTransport http.RoundTripper
	// OnRetry is told of each failure and the pause that follows, possibly from
	// several goroutines at once.
	OnRetry func(err error, wait time.Duration)
}

// Client reads secrets and remembers each outcome, so make a new one to see a
// rotated secret or a new grant. It is safe for concurrent use.
type Client struct {
	options  Options
	allowed  []*url.URL
	identity *identity

	mu      sync.Mutex
	vaults  map[string]*azsecrets.Client
	secrets map[secretURL]*shared[string]
}

// New checks options and sends nothing.
func New(options Options) (*Client, error) {
	if options.Cloud.Name == "" {
		return nil, errors.New("the node's cloud must be known before Key Vault is used")
	}
	options.Transport = cmp.Or(options.Transport, http.DefaultTransport)
	allowed, err := parseAllowedHosts(options.AllowedHosts)
	if err != nil {
		return nil, err
	}
	identity, err := newIdentity(options)
	if err != nil {
		return nil, err
	}
	return &Client{
		options: options, allowed: allowed, identity: identity,
		vaults: map[string]*azsecrets.Client{}, secrets: map[secretURL]*shared[string]{},
	}, nil
}

// Secret returns the value of the secret at address. It retries throttling, server
// errors and network faults until ctx ends.
func (c *Client) Secret(ctx context.Context, address string) (string, error) {
	secret, err := parseURL(address)
	if err != nil {
		return "", problem(err.Error(), "copy the secret's identifier from the vault")
	}
	value, err := c.fetch(ctx, secret)
	if err != nil {
		remedy := cmp.Or(fault.RemedyOf(err), "run the agent again, and raise keyVault.timeout if it ran out of time")
		return "", fault.New(fault.KeyVault, "Key Vault secret %s: %w", secret, err).Fix("%s", remedy)
	}
	return value, nil
}

// Forget makes the next request for the secret at address ask the vault again.
func (c *Client) Forget(address string) {
	if secret, err := parseURL(address); err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.secrets, secret)
	}
}

func (c *Client) fetch(ctx context.Context, secret secretURL) (string, error) {
	cloud := c.options.Cloud
	if cloud.VaultSuffix == "" {
		return "", problem(cloud.Name+" has no managed identity to read it with",
			"give the value as {file: ...} or {env: ...}")
	}
	if !strings.HasSuffix(secret.Host, "."+cloud.VaultSuffix) && !slices.ContainsFunc(c.allowed, secret.isAt) {
		return "", problem(secret.Host+" is not a vault of "+cloud.Name+", so it is sent no token",
			"use a vault under "+cloud.VaultSuffix+", or add this host to the allowed Key Vault hosts in the config")
	}
	vault, value, err := c.prepare(secret)
	if err != nil {
		return "", err
	}
	// The first handshake needs the system's roots. They are read once, and best while IMDS makes the token.
	go func() { _, _ = x509.SystemCertPool() }()
	// Waiting for the token inside the SDK would ignore ctx.
	if _, err := c.identity.vaultToken(ctx); err != nil {
		return "", err
	}
	return value.get(ctx, func(ctx context.Context) (string, error) { return getSecret(ctx, vault, secret) })
}

func (c *Client) prepare(secret secretURL) (*azsecrets.Client, *shared[string], error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.vaults[secret.Host] == nil {
		options := azsecrets.ClientOptions{
			ClientOptions: clientOptions(vaultTransport{c.options.Transport, c.identity}),
			// The SDK's check cannot admit an allowed host; vetChallenge is stricter.
			DisableChallengeResourceVerification: true,
		}
		options.APIVersion = apiVersion
		vault, err := azsecrets.NewClient("https://"+secret.Host, c.identity, &options)
		if err != nil {
			return nil, nil, err
		}
		c.vaults[secret.Host] = vault
	}
	if c.secrets[secret] == nil {
		c.secrets[secret] = newShared[string](firstVaultPause, longestVaultPause, c.options.OnRetry)
	}
	return c.vaults[secret.Host], c.secrets[secret], nil
}

func getSecret(ctx context.Context, vault *azsecrets.Client, secret secretURL) (string, error) {
	resp, err := vault.GetSecret(ctx, secret.Name, secret.Version, nil)
	if fault.CodeOf(err) == fault.KeyVault {
		return "", err
	}
	if err != nil && ctx.Err() != nil {
		return "", unreachable(ctx.Err())
	}
	if err != nil || resp.Value == nil {
		// The SDK's words are left out, since they may quote the value.
		return "", notAVault("the answer holds no secret")
	}
	return *resp.Value, nil
}

// clientOptions turns off the SDK's retries: they are counted rather than timed,
// and add no jitter to Retry-After.
func clientOptions(transport policy.Transporter) azcore.ClientOptions {
	return azcore.ClientOptions{
		Transport: transport,
		Retry:     policy.RetryOptions{MaxRetries: -1},
		Telemetry: policy.TelemetryOptions{ApplicationID: "azure-node-agent"},
	}
}
