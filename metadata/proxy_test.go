package metadata_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"azure-node-agent/metadata"
)

// net/http reads the proxy variables once, so the client runs in a child process.
func TestProxyVariablesAreIgnored(t *testing.T) {
	if endpoint := os.Getenv("TEST_IMDS_ENDPOINT"); endpoint != "" {
		req := httptest.NewRequestWithContext(t.Context(), http.MethodGet, endpoint, nil)
		if proxy, _ := http.ProxyFromEnvironment(req); proxy == nil {
			t.Fatal("an ordinary client would not use the proxy either")
		}
		client := newClient(t, metadata.Options{Endpoint: endpoint, Timeout: time.Minute})
		if _, err := client.Instance(t.Context()); err != nil {
			t.Fatal(err)
		}
		return
	}
	imds, proxy := newIMDS(), newIMDS()
	imdsServer, proxyServer := httptest.NewServer(imds), httptest.NewServer(proxy)
	defer imdsServer.Close()
	defer proxyServer.Close()

	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	// Only the lower-case spelling of localhost is exempt from proxies.
	child.Env = append(os.Environ(), "TEST_IMDS_ENDPOINT="+strings.Replace(imdsServer.URL, "127.0.0.1", "LOCALHOST", 1),
		"NO_PROXY=", "no_proxy=", "HTTP_PROXY="+proxyServer.URL, "http_proxy="+proxyServer.URL)
	if output, err := child.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	if len(imds.Requests()) != 1 || len(proxy.Requests()) != 0 {
		t.Errorf("%d direct and %d proxied requests", len(imds.Requests()), len(proxy.Requests()))
	}
}
