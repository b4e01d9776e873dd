package keyvault_test

import (
	"net/http"
	"strings"
	"testing"

	"azure-node-agent/agent/fault"
	"azure-node-agent/metadata"
	"azure-node-agent/metadata/keyvault"
	"azure-node-agent/test/standin"
)

const (
	secrets  = "https://example.vault.azure.net/secrets/"
	theValue = "-----BEGIN hush-----\r\n\"é\\\n"
)

// azure is a VM and a vault, reached in process whatever their addresses.
type azure struct {
	imds    *standin.IMDS
	vault   *standin.KeyVault
	options keyvault.Options
}

func newAzure(t *testing.T) *azure {
	t.Helper()
	vault, err := standin.NewKeyVault("127.0.0.1")
	if err != nil {
		t.Fatal(err)
	}
	vault.SetSecret("key", theValue)
	imds := standin.NewIMDS(standin.NewVM("node-1", "10.0.0.4"))
	imds.SetIdentities(standin.SystemIdentity())
	return &azure{imds, vault, keyvault.Options{
		Cloud: cloud(t, metadata.PublicCloud), Transport: standin.Transport(vault), IMDSTransport: standin.Transport(imds),
	}}
}

func cloud(t *testing.T, name string) metadata.Cloud {
	t.Helper()
	found, err := metadata.LookupCloud(name)
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func (a *azure) client(t *testing.T) *keyvault.Client {
	t.Helper()
	client, err := keyvault.New(a.options)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func wantSecret(t *testing.T, client *keyvault.Client, url, want string) {
	t.Helper()
	if got, err := client.Secret(t.Context(), url); got != want || err != nil {
		t.Errorf("%s: got %q, %v; want %q", url, got, err, want)
	}
}

func wantFailure(t *testing.T, err error, cause, remedy string) {
	t.Helper()
	if fault.CodeOf(err) != fault.KeyVault {
		t.Errorf("got %v, want a failure of Key Vault with %q", err, cause)
		return
	}
	if !strings.Contains(err.Error(), cause) || !strings.Contains(fault.RemedyOf(err), remedy) {
		t.Errorf("got %q and %q, want %q and %q", err, fault.RemedyOf(err), cause, remedy)
	}
	for _, banned := range []string{"\n", "\r", "hush", standin.TokenPrefix} {
		if strings.Contains(err.Error()+fault.RemedyOf(err), banned) {
			t.Errorf("%q holds %q", err, banned)
		}
	}
}

func count(requests []standin.Request, status int) int {
	n := 0
	for _, request := range requests {
		if request.Status == status {
			n++
		}
	}
	return n
}

// challenging answers requests that have no token with the given challenge.
func challenging(challenge string, vault http.Handler) http.RoundTripper {
	return standin.Transport(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			vault.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", challenge)
		w.WriteHeader(http.StatusUnauthorized)
	}))
}
