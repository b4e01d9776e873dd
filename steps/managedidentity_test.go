//go:build linux

package steps

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"azure-node-agent/agent/fault"
	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
	"azure-node-agent/test/standin"
)

// byIdentity is the config of a VM whose IMDS has these identities.
func byIdentity(t *testing.T, server, ca string, identities ...standin.Identity) string {
	imds := standin.NewIMDS(standin.NewVM("vm1", "10.0.0.4"))
	imds.SetIdentities(identities...)
	served := httptest.NewServer(imds)
	t.Cleanup(served.Close)
	return fmt.Sprintf("{imds: {disabled: false, endpoint: %q}, cluster: {apiServer: %q, ca: %q},\n"+
		"discovery: {timeout: 2s, managedIdentity: {audience: api://cluster}}}", served.URL, server, ca)
}

func TestAJoinByIdentityThatFailsSaysWhyAndKeepsTheToken(t *testing.T) {
	identity := standin.Identity{Entra: must.Value(standin.NewEntra()), Tenant: "the-tenant", ObjectID: "the-pool"}
	for _, c := range []struct {
		want       string
		code       fault.Code
		identities []standin.Identity
		otherCA    bool
	}{
		{"does not verify against the cluster's CA", fault.APIServerTLS, []standin.Identity{identity}, true},
		{"Identity not found", fault.IMDS, nil, false},
		{"is not an Entra token", fault.IMDS, []standin.Identity{standin.SystemIdentity()}, false},
		{
			`for tenant "the-tenant", audience "api://cluster" and identity "the-pool"`, fault.APIServerAuth,
			[]standin.Identity{identity}, false,
		},
	} {
		t.Run(c.want, func(t *testing.T) {
			t.Parallel()
			s, node := newJoinServer(t), newJoinNode(t)
			if c.otherCA {
				s.CA = lab.NewAuthority(t).CA
			}
			report := node.run(byIdentity(t, s.URL, s.CA, c.identities...))
			if report.ExitCode != c.code || !strings.Contains(report.Error, c.want) || strings.Contains(report.Error, "eyJ") {
				t.Errorf("got exit %d, want %d: %s", report.ExitCode, c.code, report.Error)
			}
			if asked := s.asked() > 0; asked != (c.code == fault.APIServerAuth) {
				t.Errorf("the server got %d requests", s.asked())
			}
			node.assertLacks(joinBootstrap)
		})
	}
}

func TestACredentialPlugin(t *testing.T) {
	const answer = `echo '{"apiVersion": "client.authentication.k8s.io/v1", "status": {"token": "%s"}}'`
	for script, want := range map[string]string{
		`echo "$KUBERNETES_EXEC_INFO" | grep -q '"server":"https://' && ` + fmt.Sprintf(answer, joinToken): "",

		fmt.Sprintf(answer, ""):       "gave neither a token nor a certificate",
		fmt.Sprintf(answer, "others"): "rejects the discovery file's user",
		"echo " + joinToken:           "printed no ExecCredential",
		"echo no login >&2; exit 3":   `ended with exit status 3: "no login"`,
	} {
		s, node, plugin := newJoinServer(t), newJoinNode(t), filepath.Join(t.TempDir(), "login")
		// Written before any subtest forks, or it could be busy.
		must.Do(os.WriteFile(plugin, []byte("#!/bin/sh\n"+script), 0o700))
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			s.onRequest = func(r *http.Request) {
				if r.Header.Get("Authorization") == "" {
					t.Errorf("%s was asked for anonymously", r.URL.Path)
				}
			}
			node.write("/image/cluster.yaml", joinKubeconfig(s.URL, s.CA,
				"exec: {apiVersion: client.authentication.k8s.io/v1, provideClusterInfo: true, command: "+plugin+"}"))
			report := node.run(joinByFile, "discovery: {timeout: 2s}")
			if !strings.Contains(report.Error, want) || (report.ExitCode == 0) != (want == "") {
				t.Errorf("exit %d: %s", report.ExitCode, report.Error)
			}
			if want == "" {
				node.assertHolds(joinBootstrap, "command: "+plugin, "interactiveMode: Never")
			}
		})
	}
}

func TestKubeadmsPaths(t *testing.T) {
	const ca, kubeconfig = "/etc/kubernetes/pki/ca.crt", "/etc/kubernetes/kubelet.conf"
	s, node := newJoinServer(t), newJoinNode(t)
	node.write(ca, lab.NewAuthority(t).CA)
	node.write("/srv/own.crt", "# The image's own.\n"+s.CA)
	layers := []string{s.byToken(joinToken), "discovery: {caCertPath: /srv/own.crt}"}
	node.join(s, layers...)
	node.assertHolds(ca, s.CA)
	node.assertHolds("/srv/own.crt", "# The image's own.")
	node.assertHolds(kubeconfig, "client-key-data", s.URL)

	rotated := s.NodeCertificate(t, "vm1")
	node.write(joinPEM, rotated.Cert+rotated.Key)
	if changes := node.apply(layers...).Changes(); len(changes) != 1 || changes[0].Target != kubeconfig {
		t.Errorf("after kubelet's rotation, a run made the changes %v", changes)
	}
	node.apply(layers[0], "discovery: {caCertPath: /srv/new.crt}")
	node.assertHolds("/srv/new.crt", s.CA)
}
