package keyvault_test

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"azure-node-agent/metadata"
	"azure-node-agent/metadata/keyvault"
	"azure-node-agent/test/standin"
)

// serve puts the vault and IMDS on loopback sockets, and returns the secret's URL.
func (a *azure) serve(t *testing.T) string {
	t.Helper()
	imds := httptest.NewServer(a.imds)
	t.Cleanup(imds.Close)
	vault := httptest.NewUnstartedServer(a.vault)
	vault.Listener = a.vault.Listener(vault.Listener)
	vault.Config.ErrorLog = log.New(io.Discard, "", 0)
	vault.Start()
	t.Cleanup(vault.Close)

	host := vault.Listener.Addr().String()
	a.options.IMDSEndpoint, a.options.AllowedHosts = imds.URL, []string{host}
	a.options.Transport = a.vault.ClientTransport()
	// Should the endpoint ever be ignored, fail without dialling.
	a.options.IMDSTransport = onlyTo{t, imds}
	return "https://" + host + "/secrets/key"
}

type onlyTo struct {
	t      *testing.T
	server *httptest.Server
}

func (o onlyTo) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Host != o.server.Listener.Addr().String() {
		o.t.Fatalf("token request for %s", req.URL.Host)
	}
	return o.server.Client().Transport.RoundTrip(req)
}

func TestChallengeFlowOverTLS(t *testing.T) {
	a := newAzure(t)
	url := a.serve(t)
	wantSecret(t, a.client(t), url, theValue)
	requests := a.vault.Requests()
	if len(requests) != 2 || requests[0].Status != 401 || requests[0].Header.Get("Authorization") != "" ||
		requests[1].Status != 200 {
		t.Errorf("vault requests: %+v", requests)
	}

	a.options.Transport = newAzure(t).vault.ClientTransport()
	_, err := a.client(t).Secret(t.Context(), url)
	wantFailure(t, err, "unknown authority", "CA")

	plain := httptest.NewServer(a.vault)
	defer plain.Close()
	a.options.AllowedHosts = []string{"127.0.0.1"}
	_, err = a.client(t).Secret(t.Context(), "https://"+plain.Listener.Addr().String()+"/secrets/key")
	wantFailure(t, err, "TLS handshake", "names a key vault")
}

func TestEachSecretOnceAndOneToken(t *testing.T) {
	a := newAzure(t)
	a.vault.SetSecret("other", "2")
	client := a.client(t)
	var group sync.WaitGroup
	for range 10 {
		group.Go(func() { wantSecret(t, client, secrets+"key", theValue) })
		group.Go(func() { wantSecret(t, client, "https://EXAMPLE.vault.azure.net:443/secrets/Key/", theValue) })
		group.Go(func() { wantSecret(t, client, "https://second.vault.azure.net/secrets/other", "2") })
	}
	group.Wait()
	if reads, tokens := count(a.vault.Requests(), 200), a.imds.Requests(); reads != 2 || len(tokens) != 1 ||
		tokens[0].Host != "169.254.169.254" {
		t.Errorf("%d reads, token requests %+v", reads, tokens)
	}
}

func TestNewClientSeesRotation(t *testing.T) {
	a := newAzure(t)
	first := a.vault.SetSecret("token", "old")
	client := a.client(t)
	wantSecret(t, client, secrets+"token", "old")
	a.vault.SetSecret("token", "new")
	wantSecret(t, client, secrets+"token", "old")
	wantSecret(t, a.client(t), secrets+"token", "new")
	wantSecret(t, a.client(t), secrets+"token/"+first, "old")
}

func TestUserAssignedIdentity(t *testing.T) {
	reader := standin.UserIdentity("reader", "55555555-5555-5555-5555-555555555555")
	a := newAzure(t)
	a.imds.SetIdentities(standin.UserIdentity("other", "66666666-6666-6666-6666-666666666666"), reader)
	a.vault.SetReaders(reader.ClientID)
	_, err := a.client(t).Secret(t.Context(), secrets+"key")
	wantFailure(t, err, "Multiple user assigned", "client ID or resource ID")
	for _, a.options.Identity = range []string{reader.ClientID, reader.ResourceID} {
		wantSecret(t, a.client(t), secrets+"key", theValue)
	}
}

func TestTheFallbackIdentityIsForAVMWithNoDefault(t *testing.T) {
	reader := standin.UserIdentity("reader", "55555555-5555-5555-5555-555555555555")
	other := standin.UserIdentity("other", "66666666-6666-6666-6666-666666666666")
	a := newAzure(t)
	a.imds.SetIdentities(other, reader)
	a.vault.SetReaders(reader.ClientID)
	for _, a.options.FallbackIdentity = range []string{reader.ClientID, reader.ResourceID} {
		wantSecret(t, a.client(t), secrets+"key", theValue)
	}

	a.options.Identity = "7777"
	_, err := a.client(t).Secret(t.Context(), secrets+"key")
	wantFailure(t, err, "no token for identity 7777", "keyVault.identity")
	a.options.Identity, a.options.FallbackIdentity = "", "8888"
	_, err = a.client(t).Secret(t.Context(), secrets+"key")
	wantFailure(t, err, "identity 8888 (from userAssignedIdentityID", "keyVault.identity")

	a.options.FallbackIdentity = other.ClientID
	a.imds.SetIdentities(other, standin.SystemIdentity())
	a.vault.SetReaders(standin.SystemIdentity().ClientID)
	wantSecret(t, a.client(t), secrets+"key", theValue)
}

func TestSovereignClouds(t *testing.T) {
	for name, suffix := range map[string]string{
		"AzureChinaCloud": "vault.azure.cn", "AzureUSGovernmentCloud": "vault.usgovcloudapi.net",
	} {
		a := newAzure(t)
		a.options.Cloud = cloud(t, name)
		a.vault.SetResource("https://" + suffix)
		wantSecret(t, a.client(t), "https://example."+suffix+"/secrets/key", theValue)
	}
}

func TestEnvironmentDoesNotRedirectTokens(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		t.Error("the environment's endpoint was asked")
	}))
	defer elsewhere.Close()
	for _, names := range []string{
		"MSI_ENDPOINT", "MSI_ENDPOINT MSI_SECRET", "IDENTITY_ENDPOINT IDENTITY_HEADER", "IDENTITY_ENDPOINT IMDS_ENDPOINT",
		"IDENTITY_ENDPOINT IDENTITY_HEADER IDENTITY_SERVER_THUMBPRINT",
	} {
		t.Run(names, func(t *testing.T) {
			for name := range strings.FieldsSeq(names) {
				t.Setenv(name, elsewhere.URL)
			}
			a := newAzure(t)
			url := a.serve(t)
			wantSecret(t, a.client(t), url, theValue)
			for name := range strings.FieldsSeq(names) {
				if os.Getenv(name) != elsewhere.URL {
					t.Errorf("%s was not restored", name)
				}
			}
		})
	}
}

func TestRefusalsSayWhatToFix(t *testing.T) {
	for _, test := range []struct {
		cause, remedy string
		arrange       func(*azure)
	}{
		{"default identity may not read it (403", "Key Vault Secrets User",
			func(a *azure) { a.vault.SetForbidden("key", true) }},
		{"the secret is disabled", "enable", func(a *azure) { a.vault.SetDisabled("key", true) }},
		{"firewall", "network rules", func(a *azure) { a.vault.SetFirewall(true) }},
		{"no such secret", "create the secret", func(a *azure) {
			empty, _ := standin.NewKeyVault()
			a.vault, a.options.Transport = empty, standin.Transport(empty)
		}},
		{"no token for the VM's default identity", "assign", func(a *azure) { a.imds.SetIdentities() }},
		{"no token for identity 5555", "assign", func(a *azure) { a.options.Identity = "5555" }},
		{"no token from IMDS", "reaches IMDS", func(a *azure) { a.imds.FailToken(standin.Fault{Status: 403}) }},
		{"rejects the token", "tenant", func(a *azure) {
			a.vault.SetResource("https://vault.azure.cn")
			a.options.Transport = challenging(`Bearer resource="https://vault.azure.net"`, a.vault)
		}},
		{"holds no secret", "proxy", func(a *azure) { a.vault.Fail(standin.Fault{Body: `{"value":["hush"]}`}) }},
		{"holds no secret", "proxy", func(a *azure) { a.vault.Fail(standin.Fault{Body: `{}`}) }},
		{"302 Found", "proxy", func(a *azure) { a.vault.Fail(standin.Fault{Status: 302}) }},
		{"AzureStackCloud has no managed identity", "{file", func(a *azure) { a.options.Cloud = cloud(t, "AzureStack") }},
	} {
		a := newAzure(t)
		test.arrange(a)
		client := a.client(t)
		_, err := client.Secret(t.Context(), secrets+"key")
		wantFailure(t, err, test.cause, test.remedy)

		sent := len(a.vault.Requests()) + len(a.imds.Requests())
		_, err = client.Secret(t.Context(), secrets+"key")
		wantFailure(t, err, test.cause, test.remedy)
		if again := len(a.vault.Requests()) + len(a.imds.Requests()); sent > 3 || again != sent {
			t.Errorf("%s: %d requests, then %d", test.cause, sent, again)
		}
	}
}

func TestTokenGoesOnlyToTrustedHosts(t *testing.T) {
	for host, trusted := range map[string]bool{
		"example.vault.azure.net": true, "any-port.test:8443": true, "any-port.test": true, "one-port.test:8443": true,
		"default-port.test": true, "[fd00::1]:8443": true,
		"example.vault.azure.cn": false, "vault.azure.net": false, "examplevault.azure.net": false,
		"example.vault.azure.net.test": false, "example.vault.azure.net:8443": false,
		"one-port.test": false, "default-port.test:8443": false, "sub.any-port.test": false,
	} {
		a := newAzure(t)
		a.options.AllowedHosts = []string{"Any-Port.test", "one-port.test:8443", "default-port.test:443", "fd00::1"}
		url := "https://" + host + "/secrets/key"
		if trusted {
			wantSecret(t, a.client(t), url, theValue)
			continue
		}
		_, err := a.client(t).Secret(t.Context(), url)
		wantFailure(t, err, "is not a vault of AzurePublicCloud", "allowed")
		if sent := len(a.vault.Requests()) + len(a.imds.Requests()); sent != 0 {
			t.Errorf("%s: %d requests", host, sent)
		}
	}
}

func TestChallenges(t *testing.T) {
	for challenge, cause := range map[string]string{
		`Bearer authorization="https://login.example", resource="https://vault.azure.net"`:          "",
		`Bearer authorization="x",scope="https://vault.azure.net/.default"`:                         "",
		`Bearer authorization="https://login.example/t", resource="https://management.example"`:     "asks for a token for",
		`Bearer authorization="https://login.example/t", resource="https://azure.net"`:              "asks for a token for",
		`Bearer resource="https://vault.azure.net", scope="https://management.example/.default"`:    "asks for a token for",
		`Bearer error="insufficient_claims", claims="e30=", authorization="https://login.example/"`: "no Key Vault challenge",
		`Basic realm="x"`: "no Key Vault challenge",
		``:                "no Key Vault challenge",
	} {
		a := newAzure(t)
		a.options.Transport = challenging(challenge, a.vault)
		if cause == "" {
			wantSecret(t, a.client(t), secrets+"key", theValue)
		} else {
			_, err := a.client(t).Secret(t.Context(), secrets+"key")
			wantFailure(t, err, cause, "key vault of this cloud")
			if len(a.vault.Requests()) != 0 {
				t.Errorf("%s: a token was sent", challenge)
			}
		}
		for _, request := range a.imds.Requests() {
			if resource := request.Query.Get("resource"); resource != "https://vault.azure.net" {
				t.Errorf("%s: fetched a token for %s", challenge, resource)
			}
		}
	}
}

func TestParseURL(t *testing.T) {
	client := newAzure(t).client(t)
	_, err := client.Secret(t.Context(), " https://Example.vault.azure.net:443/secrets/My-Key/0A1b/\r\n")
	wantFailure(t, err, "secret https://example.vault.azure.net/secrets/my-key/0a1b: the vault has no such", "URL")
	for url, cause := range map[string]string{
		"":                           "no valid host",
		"hush":                       "no valid host",
		"https://v:0/secrets/a":      "no valid host",
		"https://v:/secrets/a":       "no valid host",
		"http://v/secrets/a":         "must start with https",
		"https://u:hush@v/secrets/a": "no user",
		"https://v/secrets/a?hush":   "query",
		"https://v":                  "names no secret",
		"https://v/secrets/":         "names no secret",
		"https://v/keys/a":           "names no secret",
		"https://v/certificates/a":   "names a certificate",
		"https://v/secrets/a_b":      "hyphens",
		"https://v/secrets/../a":     "hyphens",
		"https://v/secrets/a/b/c":    "version",
	} {
		_, err := client.Secret(t.Context(), url)
		wantFailure(t, err, cause, "identifier")
	}
}

func TestBadOptions(t *testing.T) {
	public := cloud(t, metadata.PublicCloud)
	for _, options := range []keyvault.Options{
		{}, {Cloud: public, IMDSEndpoint: "localhost"},
		{Cloud: public, AllowedHosts: []string{""}}, {Cloud: public, AllowedHosts: []string{"https://v"}},
		{Cloud: public, AllowedHosts: []string{"*.test"}}, {Cloud: public, AllowedHosts: []string{"v/secrets"}},
	} {
		if _, err := keyvault.New(options); err == nil {
			t.Errorf("%+v was accepted", options)
		}
	}
}

func TestForgetShowsARotatedSecret(t *testing.T) {
	a := newAzure(t)
	url := a.serve(t)
	client := a.client(t)
	wantSecret(t, client, url, theValue)
	a.vault.SetSecret("key", "rotated")
	wantSecret(t, client, url, theValue)
	client.Forget(url)
	wantSecret(t, client, url, "rotated")
}
