//go:build linux

package steps

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"k8s.io/cluster-bootstrap/token/jws"

	"azure-node-agent/agent"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/load"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/store"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/discovery"
	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
)

const (
	joinToken     = "abcdef.0123456789abcdef"
	joinPEM       = "/var/lib/kubelet/pki/kubelet-client-current.pem"
	joinBootstrap = "/var/lib/kubelet/bootstrap-kubeconfig"
	joinInfoPath  = "/api/v1/namespaces/kube-public/configmaps/cluster-info"
	joinMapsPath  = "/api/v1/namespaces/kube-system/configmaps/"

	joinBase = "apiVersion: azure-node-agent/v1\nkind: NodeConfig\nnode: {name: vm1}\nimds: {disabled: true}\n" +
		"kubelet: {version: 1.34.3}\ncloudProvider: {write: never}"
)

// joinServer misbehaves in ways that a real API server cannot be made to. test/e2e uses the real one.
type joinServer struct {
	*httptest.Server
	lab.Authority

	mu sync.Mutex
	// answers holds a body for each path. Any other path is not found.
	answers  map[string]string
	requests int
	// onRequest, if set, is called before each answer, and may change the answers.
	onRequest func(*http.Request)
	// forbids, if set, picks the requests to answer with 403.
	forbids func(*http.Request) bool
}

func newJoinServer(t *testing.T) *joinServer { return newJoinServerOf(t, lab.NewAuthority(t)) }

func newJoinServerOf(t *testing.T, authority lab.Authority) *joinServer {
	s := &joinServer{Authority: authority}
	ca := must.Value(tls.X509KeyPair([]byte(s.CA), []byte(s.CAKey)))
	serving := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: ca.Leaf.NotAfter}
	cert := must.Value(x509.CreateCertificate(rand.Reader, serving, ca.Leaf, ca.Leaf.PublicKey, ca.PrivateKey))
	s.Server = httptest.NewUnstartedServer(s)
	s.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{cert}, PrivateKey: ca.PrivateKey}}}
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	t.Cleanup(s.Close)
	s.answers = map[string]string{
		joinMapsPath + "kubelet-config": `{"data": {"kubelet": "clusterDNS: [10.96.0.10]\nmaxOpenFiles: 9007199254740993"}}`,
	}
	s.publish(joinKubeconfig(s.URL, s.CA, ""))
	return s
}

func (s *joinServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.requests++; s.onRequest != nil {
		s.onRequest(r)
	}
	answer, found := s.answers[r.URL.Path]
	switch user := r.Header.Get("Authorization"); {
	case user != "" && user != "Bearer "+joinToken:
		w.WriteHeader(http.StatusUnauthorized)
	case s.forbids != nil && s.forbids(r):
		w.WriteHeader(http.StatusForbidden)
	case !found:
		w.WriteHeader(http.StatusNotFound)
	default:
		_, _ = io.WriteString(w, answer)
	}
}

func (s *joinServer) publish(kubeconfig string) {
	id, key, _ := strings.Cut(joinToken, ".")
	data := map[string]string{
		"kubeconfig": kubeconfig, "jws-kubeconfig-" + id: must.Value(jws.ComputeDetachedSignature(kubeconfig, id, key)),
	}
	s.answers[joinInfoPath] = fmt.Sprintf(`{"data": %s}`, must.Value(json.Marshal(data)))
}

func (s *joinServer) asked() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests
}

// byToken is the config that pins this server.
func (s *joinServer) byToken(token string) string {
	return fmt.Sprintf("discovery: {bootstrapToken: {apiServerEndpoint: %q, token: %s, caCertHashes: [%q]}}",
		s.Listener.Addr(), token, strings.ToUpper(discovery.Pins(s.CA)[0]))
}

func joinKubeconfig(server, ca, user string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Config\n"+
		"clusters: [{name: c, cluster: {server: %q, certificate-authority-data: %s}}]\n"+
		"users: [{name: u, user: {%s}}]\ncontexts: [{name: x, context: {cluster: c, user: u}}]\ncurrent-context: x\n",
		server, base64.StdEncoding.EncodeToString([]byte(ca)), user)
}

// joinNode is the folder that stands for node vm1.
type joinNode struct {
	*testing.T
	root string
}

func newJoinNode(t *testing.T) joinNode { return joinNode{t, t.TempDir()} }

// engine returns the options of a run with these layers.
func (n joinNode) engine(system host.OS, layers ...string) agent.Options {
	var request load.Request
	for _, layer := range layers {
		request.Configs = append(request.Configs, filepath.Join(n.TempDir(), "layer"))
		must.Do(os.WriteFile(request.Configs[len(request.Configs)-1], []byte(layer), 0o600))
	}
	layout, loader := host.LayoutOf(system), Loader{Log: facts.New(Options{}).Log}
	return agent.Options{
		Host: host.Host{Layout: layout, Files: host.Disk{Layout: layout, Root: n.root}}, Log: loader.Log,
		Load: func(ctx context.Context, node host.View, _ store.Source) (agent.Graph, error) {
			return loader.Graph(ctx, node, store.Source{Request: request})
		},
		LoadRevision: loader.Revision,
	}
}

func (n joinNode) run(layers ...string) report.Run {
	n.Helper()
	outcome := agent.Run(n.Context(), n.engine(host.Linux, append([]string{joinBase}, layers...)...))
	if text := string(must.Value(json.Marshal(outcome))); strings.Contains(text, joinToken[7:]) {
		n.Errorf("the token is in the report: %s", text)
	}
	return outcome
}

func (n joinNode) apply(layers ...string) report.Run {
	n.Helper()
	outcome := n.run(layers...)
	if outcome.ExitCode != 0 {
		n.Fatalf("the run failed: %s", outcome.Error)
	}
	return outcome
}

// join runs, does kubelet's part, and runs again.
func (n joinNode) join(s *joinServer, layers ...string) {
	n.Helper()
	n.apply(layers...)
	pair := s.NodeCertificate(n, "vm1")
	n.write(joinPEM, pair.Cert+pair.Key)
	n.apply(layers...)
	n.assertLacks(joinBootstrap)
}

func (n joinNode) write(path, content string) {
	path = filepath.Join(n.root, path)
	if os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.WriteFile(path, []byte(content), 0o600) != nil {
		n.Errorf("cannot write %s", path)
	}
}

func (n joinNode) assertHolds(path string, texts ...string) {
	n.Helper()
	content, err := os.ReadFile(filepath.Join(n.root, path))
	for _, text := range texts {
		if !strings.Contains(string(content), text) {
			n.Errorf("%s lacks %q (%v):\n%s", path, text, err, content)
		}
	}
}

func (n joinNode) assertLacks(paths ...string) {
	n.Helper()
	for _, path := range paths {
		if _, err := os.Lstat(filepath.Join(n.root, path)); err == nil {
			n.Errorf("%s exists", path)
		}
	}
}
