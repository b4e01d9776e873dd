//go:build linux

package scenarios

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"k8s.io/cluster-bootstrap/token/jws"

	"azure-node-agent/agent/report"
	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
	"azure-node-agent/test/standin"
)

const (
	stateDir  = "node/var/lib/azure-node-agent"
	fragment  = "node/etc/azure-node-agent/config.d/more.yaml"
	joinToken = "abcdef.0123456789abcdef"
)

// sideBySide runs all the tests at once, whatever -parallel says: they mostly wait.
func sideBySide(t *testing.T, tests map[string]func(*daemonFolder)) {
	t.Helper()
	var running sync.WaitGroup
	for name, test := range tests {
		running.Go(func() { t.Run(name, func(t *testing.T) { test(newFolder(t)) }) })
	}
	running.Wait()
}

func newFolder(t *testing.T) *daemonFolder {
	t.Helper()
	return &daemonFolder{cloudFolder: newCloudFolder(t, buildAgent(t), map[string]string{"secret": "planted-1"}), t: t}
}

func (f *daemonFolder) exits(want int, command *exec.Cmd) string {
	f.t.Helper()
	stdout, stderr, code := finish(f.t, command)
	if code != want {
		f.t.Fatalf("%s: exit %d, want %d\n%s%s", command, code, want, stdout, stderr)
	}
	return stdout + stderr
}

func (f *daemonFolder) same(what string, got, want any) {
	f.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		f.t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func (f *daemonFolder) revisions() []report.Revision {
	f.t.Helper()
	var list report.Revisions
	f.must(json.Unmarshal([]byte(f.exits(0, f.command("rollback", "--list", "-o", "json"))), &list))
	return list.Revisions
}

// contents gives the mode, and the content or target, of all that is below dir.
func (f *daemonFolder) contents(dir string) map[string]string {
	f.t.Helper()
	all := map[string]string{}
	f.must(filepath.Walk(f.path(dir), func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		content, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			content = f.read(f.t, strings.TrimPrefix(path, f.dir))
		}
		all[strings.TrimPrefix(path, f.path(dir))] = info.Mode().String() + " " + content
		return nil
	}))
	return all
}

func (f *daemonFolder) expectNowhere(dir, text string) {
	f.t.Helper()
	for path, content := range f.contents(dir) {
		if strings.Contains(content, text) || strings.Contains(content, base64.StdEncoding.EncodeToString([]byte(text))) {
			f.t.Errorf("%s is in %s%s", text, dir, path)
		}
	}
}

// killBeforeRename runs the command until it is about to put that file in place, and returns the temporary one.
func (f *daemonFolder) killBeforeRename(command *exec.Cmd, name string) string {
	f.t.Helper()
	temporary := filepath.Join(filepath.Dir(name), "."+filepath.Base(name)+".agent-tmp")
	command.Path = lab.RequireTool(f.t, "strace")
	command.Args = append([]string{
		"strace", "-f", "-o", os.DevNull, "-P", f.path(temporary), "-P", temporary,
		"-e", "inject=/^rename:error=EIO:signal=KILL",
	}, command.Args...)
	f.exits(-1, command)
	return temporary
}

// reboot gives the node another boot ID.
func (f *daemonFolder) reboot() { f.save("node/proc/sys/kernel/random/boot_id", rand.Text()) }

// apiServer gives cluster-info, signed with joinToken, and has nothing else.
type apiServer struct {
	lab.Authority
	endpoint string
}

func newAPIServer(t *testing.T) apiServer {
	t.Helper()
	authority, routes := lab.NewAuthority(t), http.NewServeMux()
	ca := must.Value(tls.X509KeyPair([]byte(authority.CA), []byte(authority.CAKey)))
	serving := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: ca.Leaf.NotAfter}
	cert := must.Value(x509.CreateCertificate(rand.Reader, serving, ca.Leaf, ca.Leaf.PublicKey, ca.PrivateKey))
	server := httptest.NewUnstartedServer(routes)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{cert}, PrivateKey: ca.PrivateKey}}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)

	kubeconfig := fmt.Sprintf("apiVersion: v1\nkind: Config\nclusters: [{name: c, cluster: "+
		"{server: %q, certificate-authority-data: %s}}]", server.URL, base64.StdEncoding.EncodeToString([]byte(authority.CA)))
	id, key, _ := strings.Cut(joinToken, ".")
	signature := must.Value(jws.ComputeDetachedSignature(kubeconfig, id, key))
	const clusterInfo = "/api/v1/namespaces/kube-public/configmaps/cluster-info"
	routes.HandleFunc(clusterInfo, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"data": {"kubeconfig": %q, "jws-kubeconfig-%s": %q}}`, kubeconfig, id, signature)
	})
	return apiServer{authority, server.Listener.Addr().String()}
}

func joining(endpoint, token string) string {
	return fmt.Sprintf("apiVersion: azure-node-agent/v1\nkind: NodeConfig\nkubelet: {version: 1.34.3}\n"+
		"discovery: {bootstrapToken: {apiServerEndpoint: %q, token: %s, unsafeSkipCAVerification: true}}\n", endpoint, token)
}

// issueCertificate does kubelet's part of a join.
func (f *daemonFolder) issueCertificate(server apiServer) {
	pair := server.NodeCertificate(f.t, "vm1")
	f.save("node/var/lib/kubelet/pki/kubelet-client-current.pem", pair.Cert+pair.Key)
}

// azure is IMDS, and a vault that has the secret "client".
type azure struct {
	imds  *standin.IMDS
	vault *standin.KeyVault
	// layer names them both, and takes the client secret from the vault.
	layer string
}

func (f *daemonFolder) newAzure() azure {
	layer, imds := imdsLayer(f.t, standin.NewVM("VM1", "10.240.0.4"))
	imds.SetIdentities(standin.SystemIdentity())
	vault := must.Value(standin.NewKeyVault("127.0.0.1"))
	vault.SetSecret("client", "planted-1")
	server := httptest.NewUnstartedServer(vault)
	server.Listener = vault.Listener(server.Listener)
	server.Start()
	f.t.Cleanup(server.Close)
	return azure{imds, vault, layer + fmt.Sprintf(`keyVault: {allowedHosts: ["%[1]s"]}
trustedCAs: [%[2]q]
cloudProvider: {config: {aadClientSecret: {keyVault: "https://%[1]s/secrets/client"}}}
`, server.Listener.Addr(), vault.CAPEM())}
}
