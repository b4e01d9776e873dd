package keyvault

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"azure-node-agent/metadata/internal/request"
)

// vaultTransport stands between azsecrets and the network. It passes on only a
// 200 or a vetted challenge; the rest becomes an error with a remedy.
type vaultTransport struct {
	transport http.RoundTripper
	identity  *identity
}

// Do implements policy.Transporter.
func (v vaultTransport) Do(req *http.Request) (*http.Response, error) {
	resp, body, err := request.Send(v.transport, req, attemptTimeout)
	switch {
	case err != nil:
		return nil, unreachable(err)
	case resp.StatusCode == http.StatusUnauthorized && req.Header.Get("Authorization") == "":
		if err := v.vetChallenge(resp.Header); err != nil {
			return nil, err
		}
	case resp.StatusCode != http.StatusOK:
		return nil, vaultRefusal(resp, body, v.identity.name)
	}
	return resp, nil
}

// vetChallenge refuses a challenge for another resource than the cloud's vaults,
// and rewrites a good one, since azsecrets panics on some authorization URLs. A
// managed identity has one tenant, so the vault's is of no use.
func (v vaultTransport) vetChallenge(header http.Header) error {
	want := v.identity.resource
	found := false
	for _, word := range strings.Fields(strings.ReplaceAll(header.Get("WWW-Authenticate"), ",", " ")) {
		key, value, _ := strings.Cut(word, "=")
		if key != "resource" && key != "scope" {
			continue
		}
		resource := strings.TrimSuffix(strings.TrimSuffix(strings.Trim(value, `"`), ".default"), "/")
		if !strings.EqualFold(resource, want) {
			return notAVault(fmt.Sprintf("the server asks for a token for %q, not %s", request.OneLine(resource), want))
		}
		found = true
	}
	if !found {
		return notAVault("the server's 401 answer holds no Key Vault challenge")
	}
	header.Set("WWW-Authenticate", `Bearer authorization="https://unused.invalid/tenant", resource="`+want+`"`)
	return nil
}

func unreachable(err error) error {
	detail := request.OneLine(err.Error())
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	if notTLS || errors.Is(err, request.ErrTooLarge) {
		return notAVault(detail)
	}
	// Early in boot the clock may be yet to be set.
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return problem(detail, "check the VM's clock")
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return lasting(detail, "check the vault's name; if a proxy inspects TLS, add its CA to those that the node trusts")
	}
	return problem("cannot reach the vault: "+detail,
		"check the vault's name, and the VM's DNS, proxy and outbound network rules")
}
