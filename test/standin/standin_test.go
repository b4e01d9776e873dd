package standin_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"azure-node-agent/test/standin"
)

// The clients' tests cover what the stand-ins accept. These cover what they
// must refuse for those tests to mean anything.

func get(t *testing.T, handler http.Handler, target string, headers ...string) *httptest.ResponseRecorder {
	t.Helper()
	req := httptest.NewRequestWithContext(t.Context(), http.MethodGet, target, nil)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Set(name, value)
	}
	recorder := httptest.NewRecorder()
	handler.ServeHTTP(recorder, req)
	return recorder
}

func TestIMDSRefusals(t *testing.T) {
	const (
		header   = "Metadata: true"
		instance = standin.InstancePath + "?api-version=2021-10-01"
		token    = standin.TokenPath + "?api-version=2018-02-01"
	)
	for _, test := range []struct {
		target     string
		headers    []string
		azure, hub int
	}{
		{instance, []string{header}, 200, 400},
		{instance, nil, 400, 400},
		{instance, []string{header, "X-Forwarded-For: 10.0.0.9"}, 400, 400},
		{instance + "&api-version=2021-10-01", []string{header}, 400, 400},
		{standin.InstancePath, []string{header}, 400, 400},
		{standin.EventsPath + "?api-version=2020-07-01", []string{header}, 200, 400},
		{standin.EventsPath + "?api-version=2020-07-01", nil, 400, 400},
		{standin.EventsPath, []string{header}, 400, 400},
		{token, []string{header}, 400, 404},
		{token + "&resource=r", []string{header}, 200, 404},
		{token + "&resource=r&client_id=other", []string{header}, 400, 404},
	} {
		imds := standin.NewIMDS(standin.NewVM("node-1"))
		imds.SetIdentities(standin.SystemIdentity())
		azure := get(t, imds, test.target, test.headers...).Code
		imds.SetStackHub(standin.StackHubVersion)
		if hub := get(t, imds, test.target, test.headers...).Code; azure != test.azure || hub != test.hub {
			t.Errorf("%+v: got %d and %d", test, azure, hub)
		}
	}
}

func TestKeyVaultChallengesWithoutAGoodToken(t *testing.T) {
	vault, err := standin.NewKeyVault()
	if err != nil {
		t.Fatal(err)
	}
	vault.SetSecret("key", "value")
	for _, header := range []string{"Accept: */*", "Authorization: Bearer junk",
		"Authorization: Bearer " + standin.TokenPrefix + "e30"} {
		got := get(t, vault, "/secrets/key?api-version=7.4", header)
		if got.Code != http.StatusUnauthorized ||
			!strings.Contains(got.Header().Get("WWW-Authenticate"), `resource="https://vault.azure.net"`) {
			t.Errorf("%s: got %d %v", header, got.Code, got.Header())
		}
	}
}
