package kubeapi

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"azure-node-agent/agent/fault"
	"azure-node-agent/test/must"
)

type object struct {
	Name string `json:"name"`
}

func TestFailuresReadDifferently(t *testing.T) {
	const decade = 11 * 365 * 24 * time.Hour
	now := time.Now()
	plain := httptest.NewServer(http.NotFoundHandler())
	defer plain.Close()
	otherCA, otherName := answering(t, 200, "{}"), answering(t, 200, "{}")
	otherCA.CAData, otherName.ServerName = selfSigned(now).Cert, "other.invalid"
	hangsUp := serve(t, selfSigned(now), tls.NoClientCert, func(http.ResponseWriter, *http.Request) {
		panic(http.ErrAbortHandler)
	})
	closed := must.Value(net.Listen("tcp", "127.0.0.1:0"))
	refuses := &rest.Config{Host: "https://" + closed.Addr().String()}

	cases := map[string]struct {
		config *rest.Config
		code   fault.Code
		says   string
	}{
		"no such name": {&rest.Config{Host: "https://api.invalid.", Dial: dialWithEmptyDNS(t)}, fault.APIServerDNS,
			"name api.invalid.: no such host"},
		"closed port": {refuses, fault.APIServerConnect, "refused"},
		"hangs up":    {hangsUp, fault.APIServerConnect, "closed the connection"},
		"overloaded": {answering(t, 503, "<html>\nbusy"), fault.APIServerConnect,
			"request: Service Unavailable (HTTP 503)"},
		"a web page": {answering(t, 200, "<html>"), fault.APIServerConnect, "not the JSON of a Kubernetes API server"},
		"plain HTTP": {&rest.Config{Host: "https://" + plain.Listener.Addr().String()}, fault.APIServerTLS,
			"handshake"},
		"another CA":   {otherCA, fault.APIServerTLS, "does not verify against the cluster's CA"},
		"another name": {otherName, fault.APIServerTLS, "valid for api.invalid, not other.invalid"},
		"server too new": {serve(t, selfSigned(now.Add(time.Hour)), tls.NoClientCert, nil), fault.Clock,
			"this machine's clock says"},
		"server expired": {serve(t, selfSigned(now.Add(-decade)), tls.NoClientCert, nil), fault.Clock,
			"does not fit the clock: it is valid from"},
		"client too new": {withClientCert(answering(t, 401, ""), now.Add(time.Hour)), fault.Clock,
			"this node's certificate, which is not valid yet"},
		"client expired": {withClientCert(answering(t, 401, ""), now.Add(-decade)), fault.APIServerAuth,
			"expired certificate: it is valid from"},
		"client unknown": {withClientCert(answering(t, 401, ""), now), fault.APIServerAuth,
			`rejects the certificate of "api.invalid"`},
		"client not taken": {withClientCert(serve(t, selfSigned(now), tls.RequireAndVerifyClientCert, nil), now),
			fault.APIServerAuth, "rejects this node's certificate"},
		"token unknown": {answering(t, 401, ""), fault.APIServerAuth, "rejects this node's credentials"},
		"forbidden": {answering(t, 403, status(403, "Forbidden", "may not\nget nodes")), fault.APIServerAuth,
			"may not get nodes (HTTP 403)"},
		"not found": {answering(t, 404, ""), fault.Unclassified, "Not Found"},
		"redirect":  {answering(t, 302, ""), fault.Unclassified, "HTTP 302"},
	}
	closed.Close()
	for name, c := range cases {
		err := must.Value(New(c.config)).Get(t.Context(), "/version", &object{})
		if fault.CodeOf(err) != c.code || !strings.Contains(fmt.Sprint(err), c.says) {
			t.Errorf("%s: got code %d, %v; want %d, %q", name, fault.CodeOf(err), err, c.code, c.says)
		}
		if c.code != fault.Unclassified && fault.RemedyOf(err) == "" {
			t.Errorf("%s has no remedy", name)
		}
		if IsNotFound(err) != (name == "not found") || IsForbidden(err) != (name == "forbidden") ||
			name == "client too new" && !IsUnauthorized(err) {
			t.Errorf("%s: the status is lost in %v", name, err)
		}
	}
}

func TestSilentServerIsAConnectionFailure(t *testing.T) {
	silent := must.Value(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	err := must.Value(New(&rest.Config{Host: "https://" + silent.Addr().String()})).Get(ctx, "/version", nil)
	if fault.CodeOf(err) != fault.APIServerConnect || !strings.HasSuffix(err.Error(), "no answer in time") {
		t.Errorf("got %v", err)
	}
}

func TestRequestsGoStraightToTheServer(t *testing.T) {
	t.Setenv("HTTPS_PROXY", "http://proxy.invalid:3128")
	requests := make(chan string, 3)
	config := serve(t, selfSigned(time.Now()), tls.NoClientCert, func(w http.ResponseWriter, r *http.Request) {
		requests <- fmt.Sprintf("%s %s %s [%s] %s", r.Header.Get("Authorization"), r.Method, r.URL,
			r.Header.Get("Content-Type"), must.Value(io.ReadAll(r.Body)))
		_, _ = io.WriteString(w, `{"name":"answer"}`)
	})
	// Go never uses a proxy for loopback, so the server goes by a name.
	listening := strings.TrimPrefix(config.Host, "https://")
	config.Host, config.BearerToken = "https://api.invalid/prefix/", "token"
	config.Dial = func(_ context.Context, network, address string) (net.Conn, error) {
		if address != "api.invalid:443" {
			return nil, fmt.Errorf("dialled %s", address)
		}
		return net.Dial(network, listening)
	}
	client := must.Value(New(config))
	var got, created object
	for _, err := range []error{
		client.Get(t.Context(), "/a?b=c", &got), client.Create(t.Context(), "/a", object{"new"}, &created),
		client.Patch(t.Context(), "/a/b", object{"x"}),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	want := []string{
		"Bearer token GET /prefix/a?b=c [] ",
		`Bearer token POST /prefix/a [application/json] {"name":"new"}`,
		`Bearer token PATCH /prefix/a/b [application/merge-patch+json] {"name":"x"}`,
	}
	if sent := []string{<-requests, <-requests, <-requests}; !slices.Equal(sent, want) || got.Name != "answer" ||
		created.Name != "answer" {
		t.Errorf("sent %q, got %v and %v", sent, got, created)
	}
}

func TestWatch(t *testing.T) {
	type event struct {
		object
		deleted bool
	}
	const events = `{"type":"ADDED","object":{"name":"a"}}` + "\n" + `{"type":"DELETED","object":{"name":"b"}}` + "\n"
	for ending, says := range map[string]string{
		`{"type":"MODIFIED","object":{"name":"last"}}`:               "<nil>",
		`{"type":"ERROR","object":{"code":410,"message":"too old"}}`: "too old (HTTP 410)",
		`{"type":"MODI`: "closed the connection",
		"":              "closed the connection",
	} {
		var seen []event
		err := Watch(t.Context(), must.Value(New(answering(t, 200, events+ending))), "/api/v1/nodes", "vm1",
			func(changed object, deleted bool) bool {
				seen = append(seen, event{changed, deleted})
				return changed.Name == "last"
			})
		if !strings.Contains(fmt.Sprint(err), says) || len(seen) < 2 || seen[0] != (event{object{"a"}, false}) ||
			!seen[1].deleted {
			t.Errorf("%s: saw %v, then %v", ending, seen, err)
		}
	}
}
