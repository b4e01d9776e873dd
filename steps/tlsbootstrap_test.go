//go:build linux

package steps

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/join"
	"azure-node-agent/test/must"
)

func TestDiscoveryWaitsForALateSignature(t *testing.T) {
	s, node := newJoinServer(t), newJoinNode(t)
	signed := s.answers[joinInfoPath]
	s.answers[joinInfoPath] = fmt.Sprintf(`{"data": {"kubeconfig": %q}}`, joinKubeconfig(s.URL, s.CA, ""))
	if report := node.run(s.byToken(joinToken), "discovery: {timeout: 500ms}"); report.ExitCode == fault.OK {
		t.Error("an unsigned cluster-info was believed")
	}
	node.assertLacks(joinBootstrap, "/etc/kubernetes/certs/ca.crt")

	s.mu.Lock()
	late := s.requests + 4
	s.onRequest = func(*http.Request) {
		if s.requests == late {
			s.answers[joinInfoPath] = signed
		}
	}
	s.mu.Unlock()
	node.apply(s.byToken(joinToken))
	node.assertHolds(joinBootstrap, joinToken)
}

// runningServices says of every service that it runs.
type runningServices struct{ host.ServiceReader }

func (runningServices) Status(context.Context, string) (host.ServiceStatus, error) {
	return host.ServiceStatus{Running: true}, nil
}

// With a short kubelet.waitFor, the wait for the certificate is the one that meets the dead token.
func TestTheWaitForACertificateNamesATokenThatHasExpired(t *testing.T) {
	const tlsToken = "second.0123456789abcdef"
	s, layout := newJoinServer(t), host.LayoutOf(host.Linux)
	s.onRequest = func(r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer "+tlsToken {
			r.Header.Set("Authorization", "Bearer "+joinToken)
		}
	}
	cfg, findings := decode.Load(decode.Source{Name: "layer",
		Data: []byte("apiVersion: azure-node-agent/v1\nkind: NodeConfig\n" +
			"node: {name: vm1}\nimds: {disabled: true}\nkubelet: {waitTimeout: 50ms}\n" + s.byToken(joinToken) +
			"\n---\ndiscovery: {tlsBootstrapToken: " + tlsToken + "}")})
	if err := findings.Err(); err != nil {
		t.Fatal(err)
	}
	node := newJoinNode(t)
	node.write(joinBootstrap, "")
	view := host.View{Layout: layout, Files: host.Disk{Layout: layout, Root: node.root}, Services: runningServices{}}
	run := facts.New(Options{Config: cfg, Host: view})
	must.Value(run.Membership(t.Context()))
	plan := must.Value((&join.Steps{Given: run.Given, Facts: run}).TLSBootstrap().Plan(t.Context()))
	wait := plan.Resources[0].(resource.Check).Run
	if err := wait(t.Context()); fault.CodeOf(err) != fault.NodeNotReady {
		t.Errorf("with a good token: %v", err)
	}

	s.mu.Lock()
	s.onRequest = nil
	s.mu.Unlock()
	err := wait(t.Context())
	if fault.CodeOf(err) != fault.APIServerAuth ||
		!strings.Contains(err.Error(), "rejects TLS bootstrap token second: it is unknown or has expired") ||
		!strings.Contains(fault.RemedyOf(err), "kubeadm token create") {
		t.Errorf("with an expired token: %v", err)
	}
}
