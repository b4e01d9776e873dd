//go:build linux

package cluster

import (
	"os"
	"strings"
	"testing"

	"azure-node-agent/agent/host"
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
