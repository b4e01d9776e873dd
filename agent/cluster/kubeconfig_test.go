//go:build linux

package cluster

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/pki"
	"azure-node-agent/test/must"
)

func TestReadKubeconfigTakesItsFilesFromTheNode(t *testing.T) {
	layout, root := host.LayoutOf(host.Linux), t.TempDir()
	for name, content := range map[string]string{
		"ca.crt": "authority",
		"token":  "planted\n",
		"broken": "users: planted",
		"config": "current-context: a\ncontexts: [{name: a, context: {cluster: a, user: a}}]\n" +
			"clusters: [{name: a, cluster: {server: 'https://api.invalid', certificate-authority: /ca.crt}}]\n" +
			"users: [{name: a, user: {tokenFile: token, client-key: /lost.key}}]",
	} {
		must.Succeed(t, os.WriteFile(root+"/"+name, []byte(content), 0o600))
	}
	node := host.Host{Layout: layout, Files: host.Disk{Layout: layout, Root: root}}.View()

	access, err := ReadKubeconfig(node, "/config")
	if err == nil || !strings.Contains(err.Error(), "lost.key") {
		t.Errorf("the missing key gave %v", err)
	}
	if string(access.Cluster.CertificateAuthorityData) != "authority" || access.User.Token != "planted" {
		t.Errorf("the other files gave %q and %q", access.Cluster.CertificateAuthorityData, access.User.Token)
	}
	if _, err := ReadKubeconfig(node, "/broken"); err == nil || strings.Contains(err.Error(), "planted") {
		t.Errorf("a broken kubeconfig gave %v", err)
	}
}

func TestAClientHasTheKeysThatTheKubeconfigNames(t *testing.T) {
	pair := must.Value(pki.Server{Name: "node", IPs: []netip.Addr{netip.MustParseAddr("127.0.0.1")}}.Issue(time.Now()))
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.TLS = &tls.Config{
		Certificates: []tls.Certificate{must.Value(tls.X509KeyPair(pair.Cert, pair.Key))},
		ClientAuth:   tls.RequireAnyClientCert,
	}
	server.StartTLS()
	defer server.Close()
	layout, root := host.LayoutOf(host.Linux), t.TempDir()
	node := host.Host{Layout: layout, Files: host.Disk{Layout: layout, Root: root}}.View()
	write := func(name string, content []byte) { must.Succeed(t, os.WriteFile(root+"/"+name, content, 0o600)) }

	write("ca.crt", pair.Cert)
	write("kubeconfig", fmt.Appendf(nil, `{current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}],
clusters: [{name: a, cluster: {server: %q, certificate-authority: ca.crt}}],
users: [{name: a, user: {client-certificate: /current.pem, client-key: /current.pem}}]}`, server.URL))
	if _, err := ReadKubeconfig(node, "/kubeconfig"); !strings.Contains(fmt.Sprint(err), "current.pem") {
		t.Errorf("before the certificate is there: %v", err)
	}
	write("current.pem", slices.Concat(pair.Cert, pair.Key))
	client := must.Value(must.Value(ReadKubeconfig(node, "/kubeconfig")).Client())
	must.Succeed(t, client.Get(t.Context(), "/version", nil))
}
