package discovery

import (
	"strings"
	"testing"

	"azure-node-agent/agent/secret"
)

// A discovery file gives a cluster that can be verified or none, and a token that it holds gives an identity or none.
func FuzzKubeconfig(f *testing.F) {
	f.Add(`{current-context: a, clusters: [{name: a, cluster: {server: "h:1", certificate-authority-data: YQ==}}],
contexts: [{name: a, context: {cluster: a, user: a}}], users: [{name: a, user: {token: a.eyJvaWQiOiJhIn0.b,
exec: {command: plugin, apiVersion: client.authentication.k8s.io/v1}}}]}`)
	f.Fuzz(func(t *testing.T, content string) {
		kubeconfig, _ := ParseKubeconfig([]byte(content), nil)
		if found, err := kubeconfig.Cluster(); err == nil && (found.CA == "" || !strings.Contains(found.Server, "://")) {
			t.Errorf("it names %+v", found)
		}
		credentials, _ := kubeconfig.Credentials()
		for _, token := range []secret.Text{credentials.Token, secret.New(content)} {
			if claims, err := ParseClaims(token); err == nil && claims.ObjectID == "" {
				t.Error("a token names no identity")
			}
		}
	})
}
