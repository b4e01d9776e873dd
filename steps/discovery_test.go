//go:build linux

package steps

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"azure-node-agent/agent/fault"
	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
)

const joinByFile = "discovery: {file: {kubeConfigPath: /image/cluster.yaml}}"

func TestDiscoveryGivesKubeletTheClustersServerAndSettings(t *testing.T) {
	s, node := newJoinServer(t), newJoinNode(t)
	s.publish(joinKubeconfig(s.URL+"/", s.CA, ""))
	node.apply(s.byToken(joinToken))
	node.assertHolds(joinBootstrap, "server: "+s.URL+"/\n", "token: "+joinToken)
	node.assertHolds("/etc/kubernetes/certs/ca.crt", s.CA)
	node.assertHolds("/var/lib/kubelet/config.yaml", "10.96.0.10", "maxOpenFiles: 9007199254740993")
	node.assertHolds("/etc/default/kubelet", "--bootstrap-kubeconfig="+joinBootstrap)
	if node.apply(s.byToken(joinToken)).Changed {
		t.Error("a second run changed the node")
	}
}

func TestDiscoveryReadsKubeletConfigByItsOldName(t *testing.T) {
	s, node := newJoinServer(t), newJoinNode(t)
	s.answers["/version"] = `{"minor": "21+"}`
	s.answers[joinMapsPath+"kubelet-config-1.21"] = `{"data": {"kubelet": "clusterDomain: old.example"}}`
	delete(s.answers, joinMapsPath+"kubelet-config")
	node.apply(s.byToken(joinToken))
	node.assertHolds("/var/lib/kubelet/config.yaml", "old.example")
}

func TestDiscoveryWarnsOfNoPinAndNoKubeletConfig(t *testing.T) {
	s, node := newJoinServer(t), newJoinNode(t)
	delete(s.answers, joinMapsPath+"kubelet-config")
	report := fmt.Sprint(node.apply(s.byToken(joinToken),
		"discovery: {bootstrapToken: {caCertHashes: [], unsafeSkipCAVerification: true}}"))
	if !strings.Contains(report, "set cluster.dnsIP") || !strings.Contains(report, "pose as the cluster") {
		t.Errorf("a warning is missing from %s", report)
	}
}

func TestDiscoveryBelievesAForbiddenOnlyFromAReadyServer(t *testing.T) {
	s, node := newJoinServer(t), newJoinNode(t)
	s.answers["/readyz"] = "ok"
	s.forbids = func(r *http.Request) bool { return r.URL.Path != joinInfoPath && s.requests < 12 }
	node.apply(s.byToken(joinToken))
	node.assertHolds("/var/lib/kubelet/config.yaml", "maxOpenFiles")

	s = newJoinServer(t)
	s.answers["/readyz"] = "ok"
	s.forbids = func(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, joinMapsPath) }
	if report := fmt.Sprint(newJoinNode(t).apply(s.byToken(joinToken))); !strings.Contains(report, "no kubelet-config") {
		t.Errorf("the warning is missing from %s", report)
	}
}

func TestDiscoveryRefusals(t *testing.T) {
	other := lab.NewAuthority(t)
	file := func(edit func(kubeconfig string) string) func(*joinServer, joinNode) string {
		return func(s *joinServer, n joinNode) string {
			n.write("/image/cluster.yaml", edit(joinKubeconfig(s.URL, s.CA, "")))
			return joinByFile
		}
	}
	replace := func(from, to string) func(*joinServer, joinNode) string {
		return file(func(kubeconfig string) string { return strings.Replace(kubeconfig, from, to, 1) })
	}
	with := func(layer string) func(*joinServer, joinNode) string {
		return func(s *joinServer, _ joinNode) string { return s.byToken(joinToken) + "\n---\n" + layer }
	}
	answering := func(path, body string) func(*joinServer, joinNode) string {
		return func(s *joinServer, _ joinNode) string {
			s.answers[path] = body
			return s.byToken(joinToken)
		}
	}
	for _, c := range []struct {
		want  string
		code  fault.Code
		setUp func(*joinServer, joinNode) (layer string)
	}{
		{"differs when it is fetched again", fault.Discovery, func(s *joinServer, _ joinNode) string {
			s.onRequest = func(*http.Request) { s.publish(joinKubeconfig(s.URL, s.CA, "") + strings.Repeat("\n", s.requests)) }
			return s.byToken(joinToken)
		}},
		{"does not verify against the cluster's CA", fault.APIServerTLS, func(s *joinServer, _ joinNode) string {
			s.CA = other.CA
			s.publish(joinKubeconfig(s.URL, s.CA, ""))
			return s.byToken(joinToken)
		}},
		{"is not a bootstrap token", fault.Usage, func(s *joinServer, n joinNode) string {
			n.write("/token", "abcdef")
			return s.byToken("{file: /token}")
		}},
		{"may not ask", fault.APIServerAuth, answering("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
			`{"status": {"allowed": false}}`)},
		{"has no KubeletConfiguration", fault.Discovery,
			answering(joinMapsPath+"kubelet-config", `{"data": {"kubelet": "[]"}}`)},
		{"matches no pin", fault.Discovery,
			with(`discovery: {bootstrapToken: {unsafeSkipCAVerification: true, caCertHashes: ["sha256:` +
				strings.Repeat("0", 64) + `"]}}`)},
		{"is not cluster.ca", fault.Discovery, with(fmt.Sprintf("cluster: {ca: %q}", other.CA))},
		{"is for workers", fault.Usage, with("role: control-plane")},
		{"kubelet.unmanaged", fault.Usage, with("kubelet: {unmanaged: true}")},
		{"cannot read file /image/cluster.yaml", fault.Usage, func(*joinServer, joinNode) string { return joinByFile }},
		{"has no credentials", fault.Usage, replace("", "")},
		{"needs the apiVersion", fault.Usage, replace("user: {}", "user: {exec: {command: login}}")},
		{"only an auth-provider", fault.Usage, replace("user: {}", "user: {auth-provider: {name: oidc}}")},
		{"is not a kubeconfig", fault.Discovery, replace("user: {}", "user: "+joinToken)},
		{"not an https URL", fault.Discovery, replace("https:", "http:")},
		{"insecure-skip-tls-verify", fault.Discovery, replace("server:", "insecure-skip-tls-verify: true, server:")},
		{"has no CA certificate", fault.Discovery, replace("certificate-authority-data", "other")},
	} {
		t.Run(c.want, func(t *testing.T) {
			t.Parallel()
			node := newJoinNode(t)
			if report := node.run(c.setUp(newJoinServer(t), node)); report.ExitCode != c.code ||
				!strings.Contains(report.Error, c.want) {
				t.Errorf("got exit %d, want %d: %s", report.ExitCode, c.code, report.Error)
			}
			node.assertLacks(joinBootstrap, "/etc/kubernetes/certs/ca.crt")
		})
	}
}

func TestDiscoveryTakesAFreshTokenBetweenAttempts(t *testing.T) {
	for name, layer := range map[string]string{
		"discovery":     "discovery: {bootstrapToken: {token: {file: /token}}}",
		"TLS bootstrap": "discovery: {tlsBootstrapToken: {file: /token}}",
	} {
		t.Run(name, func(t *testing.T) {
			s, node := newJoinServer(t), newJoinNode(t)
			node.write("/token", "oldold.0000000000000000\n")
			s.onRequest = func(*http.Request) {
				if s.requests == 6 {
					node.write("/token", joinToken+"\r\n")
				}
			}
			node.apply(s.byToken(joinToken), layer)
			node.assertHolds(joinBootstrap, joinToken)
		})
	}
}

func TestDiscoveryFileAsSavedOnWindowsWithFilesBesideIt(t *testing.T) {
	s, node, rotated := newJoinServer(t), newJoinNode(t), lab.NewAuthority(t)
	s.publish(joinKubeconfig("https://elsewhere.invalid", rotated.CA, ""))
	asSaved := strings.NewReplacer("-data: ", ": ca.crt", "\n", "\r\n")
	kubeconfig := asSaved.Replace(joinKubeconfig(s.URL, "", "tokenFile: token"))
	node.write("/image/cluster.yaml",
		must.Value(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(kubeconfig)))
	node.write("/image/ca.crt", s.CA)
	node.write("/image/token", joinToken+"\r\n")
	node.apply(joinByFile)
	node.assertHolds(joinBootstrap, "server: "+s.URL, "token: "+joinToken,
		base64.StdEncoding.EncodeToString([]byte(s.CA+rotated.CA)))
}

func TestDiscoveryFileByURL(t *testing.T) {
	const signature = "c2lnbmF0dXJl"
	s, storage, node := newJoinServer(t), newJoinServer(t), newJoinNode(t)
	client := s.ClientCertificate(t, "joiner", "system:bootstrappers")
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	storage.onRequest = func(r *http.Request) {
		if storage.requests > 1 && r.URL.Query().Get("sig") == signature {
			storage.answers["/cluster"] = joinKubeconfig(s.URL, s.CA,
				"client-certificate-data: "+encode(client.Cert)+", client-key-data: "+encode(client.Key))
		}
	}
	layer := `discovery: {file: {kubeConfigPath: "` + storage.URL + "/cluster?sig=" + signature + `"}}`
	if report := node.run(layer); !strings.Contains(report.Error, "unknown authority") ||
		strings.Contains(report.Error, signature) {
		t.Errorf("an untrusted server gave: %s", report.Error)
	}
	trust := fmt.Sprintf("trustedCAs: [%q]", storage.CA)
	node.write("/etc/debian_version", "")
	node.write("/usr/local/share/ca-certificates/README", "")
	if report := fmt.Sprint(node.apply(layer, trust)); strings.Contains(report, signature) ||
		strings.Contains(report, encode(client.Key)) {
		t.Errorf("a secret is in the report: %s", report)
	}
	node.assertHolds(joinBootstrap, encode(client.Key))
	node.join(s, layer, trust)
	if asked := storage.asked(); node.apply(layer, trust).Changed || storage.asked() > asked {
		t.Error("a joined node changed, or fetched the file again")
	}
}

func TestJoinedNodeNeedsNeitherTokenNorServer(t *testing.T) {
	s, node := newJoinServer(t), newJoinNode(t)
	node.join(s, s.byToken(joinToken))
	if asked := s.asked(); node.apply(s.byToken("{file: /gone}")).Changed || s.asked() != asked+1 {
		t.Error("a joined node changed, or asked the API server for more than kubelet-config")
	}
	node.apply(s.byToken("{file: /gone}"), fmt.Sprintf("cluster: {apiServer: \"https://internal.invalid\", ca: %q}", s.CA))
	node.assertHolds("/var/lib/kubelet/kubeconfig", "server: https://internal.invalid", joinPEM)
}

func TestJoinedNodeFollowsANewEndpointWithoutAToken(t *testing.T) {
	s, node := newJoinServer(t), newJoinNode(t)
	node.join(s, s.byToken(joinToken))
	moved := newJoinServerOf(t, s.Authority)
	node.apply(moved.byToken("{file: /gone}"))
	node.assertHolds("/var/lib/kubelet/kubeconfig", "server: "+moved.URL)
	node.assertLacks(joinBootstrap)
}

func TestNodeJoinsAgain(t *testing.T) {
	for reason, change := range map[string]func(*joinServer, joinNode) string{
		"is from another cluster's CA": func(_ *joinServer, n joinNode) string {
			return newJoinServer(n.T).byToken(joinToken)
		},
		"not for node vm2": func(*joinServer, joinNode) string { return "node: {name: vm2}" },
		"is damaged":       func(_ *joinServer, n joinNode) string { n.write(joinPEM, ""); return "{}" },
	} {
		t.Run(reason, func(t *testing.T) {
			s, node := newJoinServer(t), newJoinNode(t)
			node.join(s, s.byToken(joinToken))
			if report := fmt.Sprint(node.apply(s.byToken(joinToken), change(s, node))); !strings.Contains(report, reason) {
				t.Errorf("the reason is missing from %s", report)
			}
			node.assertHolds(joinBootstrap, joinToken)
			node.assertLacks(joinPEM, "/var/lib/kubelet/kubeconfig")
		})
	}
}

func TestJoinedNodeFollowsItsDiscoveryFile(t *testing.T) {
	s, next, node := newJoinServer(t), newJoinServer(t), newJoinNode(t)
	node.write("/image/cluster.yaml", joinKubeconfig(s.URL, s.CA, "token: "+joinToken))
	node.join(s, joinByFile)
	node.write("/image/cluster.yaml", joinKubeconfig(next.URL, next.CA, "token: "+joinToken))
	node.apply(joinByFile)
	node.assertHolds(joinBootstrap, next.URL)
}

func TestUnfinishedJoinLeavesNoTokenOnceTheConfigHasCredentials(t *testing.T) {
	s, node := newJoinServer(t), newJoinNode(t)
	node.apply(s.byToken(joinToken))
	pair := s.NodeCertificate(t, "vm1")
	node.apply(fmt.Sprintf("cluster: {apiServer: %q, ca: %q}\ncredentials: {clientCert: %q, clientKey: %q}",
		s.URL, s.CA, pair.Cert, pair.Key))
	node.assertLacks(joinBootstrap, "/etc/kubernetes/discovery.json")
	node.apply(s.byToken(joinToken))
	node.assertLacks("/var/lib/kubelet/kubeconfig", "/etc/kubernetes/certs/client.key")
}
