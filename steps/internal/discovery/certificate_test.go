package discovery

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/pki"
	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
)

// test/e2e has the real API server issue certificates. These are the ends that it cannot be brought to at will.
func TestARequestThatGivesNoCertificateSaysWhy(t *testing.T) {
	event := func(kind, status string) string {
		return fmt.Sprintf(`{"type": %q, "object": {"status": {%s}}}`, kind, status)
	}
	denied := event("MODIFIED", `"conditions": [{"type": "Denied", "reason": "UnknownVM"}]`)
	otherKey := base64.StdEncoding.EncodeToString([]byte(lab.NewAuthority(t).NodeCertificate(t, "vm1").Cert))
	for name, test := range map[string]struct {
		// watches holds what each watch sends before it ends. The time runs out during the next.
		watches []string
		want    string
	}{
		"denied":                    {[]string{event("ADDED", "") + denied}, `marked Denied, for the reason "UnknownVM"`},
		"denied after a lost watch": {[]string{event("ADDED", ""), denied}, "marked Denied"},
		"deleted":                   {[]string{event("DELETED", "")}, "it was deleted"},
		"issued for another key":    {[]string{event("ADDED", `"certificate": "`+otherKey+`"`)}, "or its key is damaged"},
		"never signed":              {[]string{event("ADDED", `"conditions": [{"type": "Approved"}]`)}, "not issued in time"},
		"approved, and the signer failed": {
			[]string{event("ADDED", `"conditions": [{"type": "Approved"}, {"type": "Failed"}]`)}, "marked Failed",
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, timeUp := context.WithCancel(t.Context())
			defer timeUp()
			var created, watched atomic.Int32
			server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodPost {
					created.Add(1)
					_, _ = io.WriteString(w, `{"metadata": {"name": "csr-abcde"}}`)
				} else if n := int(watched.Add(1)); n <= len(test.watches) {
					_, _ = io.WriteString(w, test.watches[n-1])
				} else {
					timeUp()
				}
			}))
			defer server.Close()
			cluster := Cluster{Server: server.URL, CA: string(pki.EncodeCertificates(server.Certificate()))}
			log := logrus.New()
			log.SetOutput(t.Output())

			pem, err := must.Value(Connect(cluster, Credentials{})).NodeCertificate(ctx, log, "vm1")
			said := fmt.Sprint(err)
			if pem != nil || !strings.Contains(said, test.want) || !strings.Contains(said, "csr-abcde") || created.Load() != 1 {
				t.Errorf("after %d requests, got %d bytes and %v; want %q", created.Load(), len(pem), err, test.want)
			}
		})
	}
}
