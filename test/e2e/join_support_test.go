//go:build linux

package e2e

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/standin"
)

const (
	bootstrapKubeconfig = "/var/lib/kubelet/bootstrap-kubeconfig"
	kubeletClientPEM    = "/var/lib/kubelet/pki/kubelet-client-current.pem"
)

// joiner is a node with no config, and a bootstrap token of its own. Its secret is the token's.
type joiner struct {
	worker
	endpoint, token, pin string
}

func newJoiner(t *testing.T, options lab.NodeOptions) *joiner {
	t.Helper()
	cluster := lab.Shared(t)
	j := &joiner{worker: worker{Node: cluster.NewAgentNode(t, options), cluster: cluster}}
	j.newToken(t)
	return j
}

func (j *joiner) newToken(t *testing.T) {
	t.Helper()
	words := j.cluster.JoinCommand(t)
	j.endpoint, j.token, j.pin = words[2], words[4], words[6]
	j.secret = j.token
}

// deleteToken does what the cluster does to an expired token, and waits until it has had its effect.
func (j *joiner) deleteToken(t *testing.T) {
	t.Helper()
	id := j.token[:6]
	j.cluster.Kubectl(t, "delete", "secret", "--namespace=kube-system", "bootstrap-token-"+id)
	lab.Eventually(t, "the token's signature to go", func() error {
		if strings.Contains(j.clusterInfo(t, "{.data}"), "jws-kubeconfig-"+id) {
			return fmt.Errorf("cluster-info is still signed for %s", id)
		}
		return nil
	})
}

func (j *joiner) clusterInfo(t *testing.T, jsonPath string) string {
	t.Helper()
	return j.cluster.Kubectl(t, "get", "--namespace=kube-public", "configmap/cluster-info", "--output=jsonpath="+jsonPath)
}

// pasted is the arguments of the line that kubeadm printed.
func (j *joiner) pasted(more ...string) []string {
	return append([]string{j.endpoint, "--token", j.token, "--discovery-token-ca-cert-hash", j.pin}, more...)
}

// example fills in the placeholders of a file of examples/.
func (j *joiner) example(t *testing.T, name string, more ...string) string {
	t.Helper()
	return strings.NewReplacer(append(more,
		"sha256:"+strings.Repeat("0123456789abcdef", 4), j.pin, "abcdef.0123456789abcdef", j.token,
	)...).Replace(workerExample(t, name))
}

// serveVault starts a stand-in vault, and gives the node an identity to read it with.
func serveVault(t *testing.T, cluster *lab.Cluster, node *lab.Node) (_ *standin.KeyVault, address string) {
	t.Helper()
	vault, err := standin.NewKeyVault(lab.HostIP)
	if err != nil {
		t.Fatal(err)
	}
	listener := cluster.Listen(t, lab.HostIP+":0")
	go func() { _ = http.Serve(vault.Listener(listener), vault) }()
	node.IMDS.SetIdentities(standin.SystemIdentity())
	return vault, listener.Addr().String()
}

// exampleWithVault puts the token in a stand-in vault, and returns the example pointed at it.
func (j *joiner) exampleWithVault(t *testing.T, name string) (string, *standin.KeyVault) {
	t.Helper()
	vault, address := serveVault(t, j.cluster, j.Node)
	vault.SetSecret("join-token", j.token)
	return j.example(t, name, "example.vault.azure.net", address) +
		fmt.Sprintf("keyVault: {allowedHosts: [%q]}\ntrustedCAs: [%q]\n", address, vault.CAPEM()), vault
}

// run is "agent run", which must succeed and keep the token to itself.
func (j *joiner) run(t *testing.T, args ...string) workerReport {
	t.Helper()
	result := j.Exec(t, append([]string{"agent", "run", "--output", "json"}, args...)...)
	j.assertNoSecretIn(t, "the agent's output", result.String())
	if result.ExitCode != 0 {
		t.Fatalf("agent run: %v", result)
	}
	return parseWorkerReport(t, result.Stdout)
}

// refused is "agent run" with one more layer and short waits, which must fail with the code and the words.
// BRIEFLY in the layer stands for such a wait. It returns what was logged before the error.
func (j *joiner) refused(t *testing.T, layer string, args []string, code int, words ...string) (logged string) {
	t.Helper()
	const layerPath = lab.ConfigDir + "/config.d/90-short.yaml"
	var (
		result  lab.Result
		message string
	)
	asWanted := func() bool {
		lacks := func(word string) bool { return !strings.Contains(message, word) }
		return result.ExitCode == code && !slices.ContainsFunc(words, lacks)
	}
	briefly(2*time.Second, func(timeout string) bool {
		j.WriteFile(t, layerPath, strings.ReplaceAll("discovery: {timeout: BRIEFLY}\n"+layer, "BRIEFLY", timeout))
		result = j.Exec(t, append([]string{"agent", "run"}, args...)...)
		j.assertNoSecretIn(t, "the agent's output", result.String())
		logged, message, _ = strings.Cut(result.Stderr, "error: ")
		t.Log(message)
		return result.ExitCode == 0 || asWanted()
	})
	j.Run(t, "rm", layerPath)
	if !asWanted() {
		t.Errorf("want exit %d and %q, got %v", code, words, result)
	}
	return logged
}

// assertJoined checks that the node is Ready, and that no file holds the token but those named.
func (j *joiner) assertJoined(t *testing.T, usersOwn ...string) {
	t.Helper()
	j.cluster.WaitReady(t, j.Node)
	if j.Exists(t, bootstrapKubeconfig) {
		t.Errorf("%s is still there", bootstrapKubeconfig)
	}
	if got, want := strings.Join(j.filesWithSecret(t), " "), strings.Join(usersOwn, " "); got != want {
		t.Errorf("the token is in %q, want %q", got, want)
	}
}

func (j *joiner) assertRunChangesNothing(t *testing.T, args ...string) {
	t.Helper()
	j.assertUntouchedBy(t, "a second run", func() {
		if report := j.run(t, args...); report.Changed {
			t.Errorf("a second run changed %q", report.changes())
		}
	}, "/var/lib/azure-node-agent")
}

func (j *joiner) clientCertificate(t *testing.T) tls.Certificate {
	t.Helper()
	content := []byte(j.ReadFile(t, kubeletClientPEM))
	pair, err := tls.X509KeyPair(content, content)
	if err != nil {
		t.Fatal(err)
	}
	return pair
}

// expireCertificate has the cluster's CA sign kubelet's certificate again, with an end in the past.
func (j *joiner) expireCertificate(t *testing.T, end time.Time) {
	t.Helper()
	current := j.ReadFile(t, kubeletClientPEM)
	_, key := pem.Decode([]byte(current))
	target := strings.TrimSpace(j.Run(t, "readlink", "-f", kubeletClientPEM))
	j.WriteFile(t, target, j.cluster.SignAgain(t, current, end)+string(key))
}
