//go:build linux

package fleet

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
	"azure-node-agent/test/standin"
)

const (
	clusterInfoPath = "/api/v1/namespaces/kube-public/configmaps/cluster-info"
	reviewPath      = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
	// apiRetryAfter is all that the API server's in-flight limits ever ask for. Its audit log omits the header.
	apiRetryAfter = time.Second
)

// fleet is a cluster, a vault that holds its bootstrap token, and the VMs that are to join.
type fleet struct {
	cluster *lab.Cluster
	vault   *standin.KeyVault
	peers   []*lab.Peer
	token   string
	dir     string
}

func newFleet(t *testing.T, size int) *fleet {
	t.Helper()
	lab.RequireRoot(t)
	f := &fleet{dir: t.TempDir()}
	if output, err := exec.Command(lab.RepoPath(t, "scripts/build.sh"), f.path("agent")).CombinedOutput(); err != nil {
		t.Fatalf("build the agent: %v\n%s", err, output)
	}
	f.cluster = lab.NewAuditedCluster(t,
		"--enable-priority-and-fairness=false", "--max-requests-inflight=20", "--max-mutating-requests-inflight=1",
		"--request-timeout=15m")
	join := f.cluster.JoinCommand(t)
	f.token = join[4]

	var err error
	f.vault, err = standin.NewKeyVault(lab.HostIP)
	must.Succeed(t, err)
	f.vault.SetSecret("join-token", f.token)
	server := &httptest.Server{
		Listener: f.vault.Listener(f.cluster.Listen(t, lab.HostIP+":0")),
		Config:   &http.Server{Handler: f.vault, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)},
	}
	server.Start()
	t.Cleanup(server.Close)

	must.Succeed(t, os.WriteFile(f.path("config.yaml"), fmt.Appendf(nil, `
apiVersion: azure-node-agent/v1
kind: NodeConfig
imds: {endpoint: %q}
keyVault: {allowedHosts: [%[2]q]}
trustedCAs: [%[3]q]
discovery:
  bootstrapToken:
    apiServerEndpoint: %[4]q
    caCertHashes: [%[5]q]
    token: {keyVault: "https://%[2]s/secrets/join-token"}
kubelet: {version: %[6]s}
cloudProvider: {config: {useManagedIdentityExtension: true}}
`, lab.IMDSEndpoint, server.Listener.Addr(), f.vault.CAPEM(), join[2], join[6], lab.KubernetesVersion), 0o600))

	f.peers = f.cluster.NewPeers(t, size)
	for _, peer := range f.peers {
		peer.IMDS.SetIdentities(standin.SystemIdentity())
	}
	return f
}

func (f *fleet) path(names ...string) string { return filepath.Join(f.dir, filepath.Join(names...)) }

// start runs the agent for a peer, in the folder root/NAME.
func (f *fleet) start(t *testing.T, root string, peer *lab.Peer) (wait func() lab.Result) {
	t.Helper()
	return peer.Start(t, f.path("agent"), "run", "--root", f.path(root, peer.Name), "--config", f.path("config.yaml"))
}

// throttleAPIServer takes the one seat for writes with a request whose body never comes. Until the
// server dies, it answers every agent's access review with 429.
func (f *fleet) throttleAPIServer(t *testing.T) {
	t.Helper()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(f.cluster.CA))
	post := func() *http.Response {
		address := strings.TrimPrefix(lab.APIServer, "https://")
		tcp, err := f.cluster.Dial(t.Context(), "tcp", address)
		must.Succeed(t, err)
		conn := tls.Client(tcp, &tls.Config{RootCAs: roots, ServerName: lab.HostIP})
		t.Cleanup(func() { _ = conn.Close() })
		must.Succeed(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		_, err = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\n"+
			"Content-Type: application/json\r\n"+
			"Content-Length: 2\r\nExpect: 100-continue\r\n\r\n", reviewPath, address, f.token)
		must.Succeed(t, err)
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		must.Succeed(t, err)
		return response
	}
	seated := post()
	defer seated.Body.Close()
	refused := post()
	defer refused.Body.Close()
	if seated.StatusCode != http.StatusContinue || refused.StatusCode != http.StatusTooManyRequests ||
		refused.Header.Get("Retry-After") != fmt.Sprint(apiRetryAfter.Seconds()) {
		t.Fatalf("the API server answered %s, then %s with %v", seated.Status, refused.Status, refused.Header)
	}
}

// requests holds what a server logged of each address, oldest first.
type requests map[string][]standin.Request

func (f *fleet) imdsLog() requests {
	logged := requests{}
	for _, peer := range f.peers {
		logged[peer.IP] = peer.IMDS.Requests()
	}
	return logged
}

func (f *fleet) vaultLog() requests {
	logged := requests{}
	for _, request := range f.vault.Requests() {
		ip, _, _ := net.SplitHostPort(request.Remote)
		logged[ip] = append(logged[ip], request)
	}
	return logged
}

// apiLog reads the API server's audit log.
func (f *fleet) apiLog(t *testing.T) requests {
	t.Helper()
	logged := requests{}
	for _, event := range f.cluster.Requests(t) {
		request := standin.Request{Time: event.Time, Path: event.URI, Status: event.Status}
		if isThrottled(request) {
			request.RetryAfter = apiRetryAfter
		}
		logged[event.IP] = append(logged[event.IP], request)
	}
	return logged
}

func isThrottled(request standin.Request) bool { return request.Status == http.StatusTooManyRequests }

func (r requests) since(start time.Time) requests {
	later := requests{}
	for ip, ofOne := range r {
		later[ip] = slices.DeleteFunc(slices.Clone(ofOne),
			func(request standin.Request) bool { return request.Time.Before(start) })
	}
	return later
}

func (r requests) count(peer *lab.Peer) int { return len(r[peer.IP]) }

func (r requests) throttled(peer *lab.Peer) int { return r.answered(peer, http.StatusTooManyRequests) }

func (r requests) answered(peer *lab.Peer, status int) (count int) {
	for _, request := range r[peer.IP] {
		if request.Status == status {
			count++
		}
	}
	return count
}

// untilAll waits until every peer has at least that many of something.
func (f *fleet) untilAll(t *testing.T, what string, least int, counter func() func(*lab.Peer) int) {
	t.Helper()
	lab.Eventually(t, "every agent "+what, func() error {
		if counts := f.sortedCounts(counter()); counts[0] < least {
			return fmt.Errorf("the counts are %v", counts)
		}
		return nil
	})
}

func (f *fleet) sortedCounts(count func(*lab.Peer) int) (counts []int) {
	for _, peer := range f.peers {
		counts = append(counts, count(peer))
	}
	slices.Sort(counts)
	return counts
}
