//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
	"azure-node-agent/test/standin"
)

const kubeadmKubeconfig = "/etc/kubernetes/kubelet.conf"

// clusterApplication is the client ID in the audience of examples/join-managed-identity.yaml.
const clusterApplication = "11111111-1111-1111-1111-111111111111"

// identityJoiner is a node in a cluster of its own, whose API server can be told to admit the node's identity.
type identityJoiner struct {
	joiner
	entra    *standin.Entra
	identity standin.Identity
	// entraAddress is the stand-in's, and authenticationFile the API server's.
	entraAddress, authenticationFile string
}

// newIdentityJoiner is booted and admitted, and has that example as its config.
func newIdentityJoiner(t *testing.T, options lab.NodeOptions) *identityJoiner {
	t.Helper()
	j := newIdentityNode(t, options)
	j.WriteFile(t, lab.ConfigDir+"/config.yaml", workerExample(t, "join-managed-identity.yaml"))
	j.WriteFile(t, lab.ConfigDir+"/ca.crt", j.cluster.CA)
	j.Boot(t)
	j.authenticateWith(t, j.manifests(t, "--authentication"))
	j.cluster.Apply(t, j.manifests(t))
	return j
}

func newIdentityNode(t *testing.T, options lab.NodeOptions) *identityJoiner {
	t.Helper()
	j := &identityJoiner{
		entra:              must.Value(standin.NewEntra(lab.HostIP)),
		authenticationFile: filepath.Join(t.TempDir(), "authentication.yaml"),
	}
	const nobody = "apiVersion: apiserver.config.k8s.io/v1beta1\nkind: AuthenticationConfiguration\n"
	must.Do(os.WriteFile(j.authenticationFile, []byte(nobody), 0o600))
	j.cluster = lab.NewClusterWith(t, "--authentication-config="+j.authenticationFile)
	listener := j.cluster.Listen(t, lab.HostIP+":0")
	j.entraAddress = listener.Addr().String()
	go func() { _ = http.Serve(j.entra.Listener(listener), j.entra) }()

	j.identity = standin.UserIdentity("pool1", "55555555-5555-5555-5555-555555555555")
	j.identity.Entra, j.identity.Tenant = j.entra, "aaaaaaaa-3333-3333-3333-333333333333"
	j.identity.ObjectID = "bbbbbbbb-6666-6666-6666-666666666666"
	// Every token starts so, with the same header.
	j.secret = "eyJhbGciOiJSUzI1NiIsImtpZCI6IjEi"
	j.Node = j.cluster.NewAgentNode(t, options)
	j.IMDS.SetIdentities(j.identity)
	return j
}

// authenticateWith has the server check the real issuers' names, and fetch their keys from the stand-in.
func (j *identityJoiner) authenticateWith(t *testing.T, printed string) {
	t.Helper()
	issuer := regexp.MustCompile(`(?m)^      url: https://[^/]+(/.*?)/?$`)
	redirected := fmt.Sprintf("$0\n      discoveryURL: https://%s${1}/.well-known/openid-configuration\n"+
		"      certificateAuthority: %q", j.entraAddress, j.entra.CAPEM())
	must.Do(os.WriteFile(j.authenticationFile+".new", []byte(issuer.ReplaceAllString(printed, redirected)), 0o600))
	must.Do(os.Rename(j.authenticationFile+".new", j.authenticationFile))
	lab.Eventually(t, "the API server to load its authenticators", func() error {
		return errUnless(strings.Contains(j.cluster.Kubectl(t, "get", "--raw=/metrics"),
			"apiserver_authentication_config_controller_automatic_reload_last_timestamp_seconds"))
	})
}

// manifests is given the IDs in upper case, as the portal may show them, and those of another pool too.
func (j *identityJoiner) manifests(t *testing.T, flags ...string) string {
	t.Helper()
	return j.Run(t, append([]string{
		"agent", "manifests", "--tenant", strings.ToUpper(j.identity.Tenant),
		"--object-id", strings.ToUpper(j.identity.ObjectID), "--object-id", "99999999-9999-9999-9999-999999999999",
	}, flags...)...)
}
