//go:build linux

package steps

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"azure-node-agent/agent"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/report"
	"azure-node-agent/steps/facts"
	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
)

func TestAReferenceReadsWhatFilesWillWrite(t *testing.T) {
	n := newJoinNode(t)
	n.write("/usr/local/share/ca-certificates/.keep", "")
	n.write("/usr/lib/.keep", "")
	must.Do(os.Symlink("usr/lib", filepath.Join(n.root, "lib")))
	// The second round must not read the first one's files.
	for _, round := range []string{"first", "second"} {
		authority := lab.NewAuthority(t)
		client := authority.NodeCertificate(t, "vm1")
		layer := fmt.Sprintf(`
files:
  - {path: /etc/example/copy.crt, content: {file: /usr/lib/ca.crt}}
  - {path: /usr/lib/ca.crt, content: %q, base64: true}
  - {path: /etc/example/client.pem, secret: %q}
  - {path: /etc/example/proxy, content: "http://%s.invalid"}
containerd: {registries: {example.com: {ca: {file: /etc/example/copy.crt}}}}
trustedCAs: [{file: /lib/ca.crt}]
proxy: {https: {file: /etc/example/proxy}}
cluster: {apiServer: "https://192.0.2.1", ca: {file: /lib/ca.crt}}
credentials: {clientCert: {file: /etc/example/client.pem}, clientKey: {file: /etc/example/client.pem}}`,
			base64.StdEncoding.EncodeToString([]byte(authority.CA)), client.Cert+client.Key, round)
		dry := n.engine(host.Linux, joinBase, layer)
		dry.DryRun = true
		predicted := agent.Run(t.Context(), dry)
		var targets [2][]string
		for i, changes := range [][]report.Change{predicted.Changes(), n.apply(layer).Changes()} {
			for _, change := range changes {
				targets[i] = append(targets[i], change.Action+" "+change.Target)
			}
		}
		if diff := cmp.Diff(targets[0], targets[1]); diff != "" || predicted.ExitCode != 0 {
			t.Errorf("%s: the dry run %s (-predicted +made):\n%s", round, predicted.Outcome(), diff)
		}
		n.assertHolds("/etc/containerd/certs.d/example.com/ca.crt", authority.CA)
		n.assertHolds("/etc/kubernetes/certs/ca.crt", authority.CA)
		n.assertHolds("/etc/default/azure-node-agent-proxy", round+".invalid")
		if changes := n.apply(layer).Changes(); len(changes) > 0 {
			t.Errorf("%s: another run made %+v", round, changes)
		}
	}
}

func TestAFileThatIsItsOwnSourceIsReadFromTheDisk(t *testing.T) {
	n := newVMNode(t)
	n.write("/etc/own", "as it was")
	n.apply(n.base, "files: [{path: /etc/own, content: {file: /etc/own}, mode: '0644'}]")
	n.assertHolds("/etc/own", "as it was")
}

func TestWhatFilesTakesFromTheVaultCannotNameTheCloud(t *testing.T) {
	n := newVMNode(t)
	outcome := n.run(n.base, `
files: [{path: /etc/cloud, content: {keyVault: "https://vault.invalid/secrets/cloud"}}]
cloudProvider: {config: {cloud: {file: /etc/cloud}}}`)
	if !strings.Contains(outcome.Error, facts.CloudFromVault) {
		t.Error(outcome.Outcome())
	}
}
