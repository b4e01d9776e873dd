//go:build linux

package steps

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/tools/clientcmd"

	"azure-node-agent/agent"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/pki"
	"azure-node-agent/agent/report"
	"azure-node-agent/steps/step"
	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
)

// windowsNode is the folder that stands for the Windows node vm1.
type windowsNode struct{ joinNode }

func (n windowsNode) provision(layer string) report.Run {
	n.Helper()
	outcome := agent.Run(n.Context(), n.engine(host.Windows, joinBase+"\n"+layer))
	if outcome.ExitCode != 0 {
		n.Fatalf("the run failed: %s", outcome.Error)
	}
	return outcome
}

// rotate stores a certificate as kubelet does, and returns it.
func (n windowsNode) rotate(s *joinServer, date string) string {
	pair, name := s.NodeCertificate(n, "vm1"), "/k/pki/kubelet-client-"+date+".pem"
	n.write(name, pair.Cert+pair.Key)
	if err := n.engine(host.Windows).Host.Files.Symlink(`C:\k\pki\kubelet-client-current.pem`, name); err != nil {
		n.Fatal(err)
	}
	return pair.Cert
}

func (n windowsNode) assertPodHas(cert string) {
	n.Helper()
	user := must.Value(clientcmd.LoadFromFile(n.root + "/k/config")).AuthInfos["default"]
	if _, err := tls.X509KeyPair(user.ClientCertificateData, user.ClientKeyData); err != nil ||
		string(user.ClientCertificateData) != cert {
		n.Errorf(`C:\k\config holds another certificate, or not its key (%v): %s`, err, user.ClientCertificateData)
	}
}

// tree lists C:\k, without what differs from one test run to the next.
func (n windowsNode) tree() string {
	var listing strings.Builder
	varying := regexp.MustCompile(`(-data: |"ca": |https://).+`)
	if err := filepath.Walk(n.root+"/k", func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.IsDir() || strings.Contains(path, "/k/pki/") {
			return err
		}
		fmt.Fprintf(&listing, "== %s %04o\n", strings.TrimPrefix(path, n.root), info.Mode().Perm())
		if extension := filepath.Ext(path); extension != ".crt" && extension != ".key" && info.Name() != "discovery.json" {
			listing.Write(varying.ReplaceAll(must.Value(os.ReadFile(path)), []byte("${1}...")))
		}
		return nil
	}); err != nil {
		n.Fatal(err)
	}
	return listing.String()
}

func TestWindowsTokenJoin(t *testing.T) {
	s, n := newJoinServer(t), windowsNode{newJoinNode(t)}
	// What kubeadm publishes is written for Linux.
	s.answers[joinMapsPath+"kubelet-config"] = `{"data": {"kubelet": "{clusterDNS: [10.96.0.10], cgroupDriver: systemd, ` +
		`staticPodPath: /etc/kubernetes/manifests, resolvConf: /run/systemd/resolve/resolv.conf, ` +
		`containerRuntimeEndpoint: 'unix:///run/containerd/containerd.sock', ` +
		`authentication: {x509: {clientCAFile: /etc/kubernetes/pki/ca.crt}}}"}}`
	join := s.byToken(joinToken)
	n.provision(join)
	n.assertHolds("/k/bootstrap-config", joinToken)
	n.assertLacks("/k/config")

	cert := n.rotate(s, "1")
	n.provision(join)
	n.assertPodHas(cert)
	if diff := cmp.Diff(string(must.Value(os.ReadFile("testdata/windows-token-join.golden"))), n.tree()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}

	cert = n.rotate(s, "2")
	if changes := n.provision(join).Changes(); len(changes) != 2 {
		t.Errorf("a rotation must change only the two copies, not %v", changes)
	}
	n.assertPodHas(cert)

	// The file passes to the step for a ready certificate, and back.
	ready := s.NodeCertificate(t, "vm1")
	n.provision(fmt.Sprintf("cluster: {apiServer: %q, ca: %q}\ncredentials: {clientCert: %q, clientKey: %q}",
		s.URL, s.CA, ready.Cert, ready.Key))
	n.assertPodHas(ready.Cert)
	n.provision(join)
	n.assertPodHas(cert)

	if outcome := agent.Reset(t.Context(), n.engine(host.Windows), Reset); outcome.ExitCode != 0 {
		t.Fatal(outcome.Error)
	}
	n.assertLacks("/k/config", "/k/kubelet-kubeconfig", "/k/pki/kubelet-client-current.pem", "/k/pki/kubelet-client-2.pem")
}

func TestWindowsKubeconfigFollowsARotatedReadyCertificate(t *testing.T) {
	cluster, n := lab.NewAuthority(t), windowsNode{newJoinNode(t)}
	ready, rotated := cluster.NodeCertificate(t, "vm1"), cluster.NodeCertificate(t, "vm1")
	layer := fmt.Sprintf("cluster: {apiServer: \"https://api.invalid\", ca: %q}\n"+
		"credentials: {clientCert: %q, clientKey: %q}\n"+
		"---\nkubelet: {config: {rotateCertificates: true}}", cluster.CA, ready.Cert, ready.Key)
	n.provision(layer)
	n.assertPodHas(ready.Cert)
	n.write("/k/pki/"+pki.ID(must.Value(pki.ParseCertificates([]byte(ready.Cert)))[0])+"/kubelet-client-current.pem",
		rotated.Cert+rotated.Key)
	n.provision(layer)
	n.assertPodHas(rotated.Cert)
}

func TestWindowsJoinWaitsForReadyAfterThePodHasItsKubeconfig(t *testing.T) {
	s, n := newJoinServer(t), windowsNode{newJoinNode(t)}
	join := s.byToken(joinToken) + "\n---\nkubelet: {waitFor: ready}"
	// Under --root a step's reason names the checks that it leaves out.
	assertWaitsIn := func(want string) {
		t.Helper()
		var got []string
		for _, step := range n.provision(join).Steps {
			if strings.Contains(step.Reason, `"kubelet is ready"`) {
				got = append(got, step.Name)
			}
		}
		if len(got) != 1 || got[0] != want {
			t.Errorf("the steps %q wait for Ready, want only %s", got, want)
		}
	}
	assertWaitsIn("node-manager")
	cert := n.rotate(s, "1")
	assertWaitsIn("node-manager")
	n.assertPodHas(cert)
	// From now on a restart that leaves the node unready is kubelet's failure, and is rolled back.
	assertWaitsIn(step.Kubelet)
}

func TestWindowsFailureReachesTheClusterBeforeThePodHasItsKubeconfig(t *testing.T) {
	s, n := newJoinServer(t), windowsNode{newJoinNode(t)}
	s.answers["/api/v1/namespaces/default/events"] = "{}"
	n.provision(s.byToken(joinToken))
	n.write("/k/kubelet-kubeconfig", fmt.Sprintf("current-context: a\ncontexts: [{name: a, context: {cluster: a}}]\n"+
		"clusters: [{name: a, cluster: {server: %q, certificate-authority-data: %s}}]",
		s.URL, base64.StdEncoding.EncodeToString([]byte(s.CA))))
	n.assertLacks("/k/config")
	if err := ReportToCluster(t.Context(), n.engine(host.Windows).Host.View(), "it failed"); err != nil {
		t.Error(err)
	}
}
