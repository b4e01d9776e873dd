package kubeapi

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"k8s.io/client-go/rest"

	"azure-node-agent/agent/pki"
	"azure-node-agent/test/must"
)

// selfSigned is for 127.0.0.1, and lasts ten years from the given time.
func selfSigned(issued time.Time) pki.Pair {
	return must.Value(pki.Server{Name: "api.invalid", IPs: []netip.Addr{netip.MustParseAddr("127.0.0.1")}}.Issue(issued))
}

// serve starts a server, and returns a config that trusts it.
func serve(t *testing.T, pair pki.Pair, clientAuth tls.ClientAuthType, handler http.HandlerFunc) *rest.Config {
	t.Helper()
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{must.Value(tls.X509KeyPair(pair.Cert, pair.Key))},
		ClientAuth: clientAuth, MaxVersion: tls.VersionTLS12}
	server.StartTLS()
	t.Cleanup(server.Close)
	return &rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{CAData: pair.Cert}}
}

func answering(t *testing.T, code int, body string) *rest.Config {
	t.Helper()
	return serve(t, selfSigned(time.Now()), tls.RequestClientCert, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/elsewhere")
		if json.Valid([]byte(body)) {
			w.Header().Set("Content-Type", "application/json")
		}
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
	})
}

func withClientCert(config *rest.Config, issued time.Time) *rest.Config {
	pair := selfSigned(issued)
	config.CertData, config.KeyData = pair.Cert, pair.Key
	return config
}

// dialWithEmptyDNS resolves names with a server of its own, which knows none.
func dialWithEmptyDNS(t *testing.T) func(context.Context, string, string) (net.Conn, error) {
	t.Helper()
	server := must.Value(net.ListenPacket("udp", "127.0.0.1:0"))
	t.Cleanup(func() { server.Close() })
	go func() {
		for packet := make([]byte, 1500); ; {
			size, from, err := server.ReadFrom(packet)
			var message dnsmessage.Message
			if err != nil || message.Unpack(packet[:size]) != nil {
				return
			}
			message.Response, message.RCode = true, dnsmessage.RCodeNameError
			_, _ = server.WriteTo(must.Value(message.Pack()), from)
		}
	}()
	dial := func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("udp", server.LocalAddr().String())
	}
	return (&net.Dialer{Resolver: &net.Resolver{PreferGo: true, Dial: dial}}).DialContext
}

// status is the body of an API server's refusal.
func status(code int, reason, message string) string {
	const form = `{"apiVersion":"v1","kind":"Status","status":"Failure","code":%d,"reason":%q,"message":%q}`
	return fmt.Sprintf(form, code, reason, message)
}
