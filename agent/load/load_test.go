package load

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/metadata"
)

func TestTheZeroRequestIsTheDefaultFiles(t *testing.T) {
	m := newMachine(t)
	paths := m.Host.Paths
	want := []string{m.Host.Files.Locate(paths.ConfigDir), m.Host.Files.Locate(paths.ConfigFile)}
	loaded, err := m.Load(t.Context(), Request{})
	if !errors.Is(err, ErrNoConfig) || fault.CodeOf(err) != fault.Usage || !slices.Equal(loaded.Inputs, want) {
		t.Fatalf("with no files: %v, and inputs %q", err, loaded.Inputs)
	}
	m.onNode(paths.ConfigFile, joining(token))
	first := m.valid(Request{})
	m.onNode(paths.ConfigDir+"/name.yaml", "node: {name: later}")
	if again := m.valid(m.stored(first.Request)); again.Config.Node.Name != "later" || m.holds(again.Request, token) {
		t.Errorf("the node is %q, and the request %s", again.Config.Node.Name, m.json(again.Request))
	}
}

func TestAPipeAndItsVariablesAreRepeated(t *testing.T) {
	for name, content := range map[string]string{
		"plain": joining("{env: JOIN}") + "trustedCAs: [{file: ca.crt}]",
		"MIME":  "Content-Type: text/x-azure-node-agent\n\n" + joining("{env: JOIN}") + "trustedCAs: [{file: ca.crt}]",
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			t.Setenv("JOIN", token)
			t.Setenv("HTTPS_PROXY", "http://proxy.test:1")
			first := m.piped(content)
			t.Setenv("JOIN", "the daemon's")
			t.Setenv("HTTPS_PROXY", "")
			t.Chdir(t.TempDir())
			again := m.repeat(first, first.Request)
			m.wantValue(again, again.Config.Discovery.BootstrapToken.Token, token)
			if where := again.Config.Where(config.Field{"discovery"}); where != "standard input" {
				t.Errorf("findings name %q", where)
			}
			if again.Request.Environment["HTTPS_PROXY"] != "http://proxy.test:1" || slices.Contains(again.Inputs, "-") {
				t.Errorf("the environment is %v, and the inputs %q", again.Request.Environment, again.Inputs)
			}
		})
	}
}

func TestADescriptorIsKeptByContent(t *testing.T) {
	m := newMachine(t)
	out, in, err := os.Pipe()
	m.check(err)
	_, err = in.WriteString(joining(token))
	m.check(errors.Join(err, in.Close()))
	first := m.valid(Request{Configs: []string{fmt.Sprint("/dev/fd/", out.Fd())}})
	m.check(out.Close())
	if again := m.repeat(first, first.Request); len(again.Inputs) > 0 {
		t.Errorf("the inputs are %q", again.Inputs)
	}

	failed, _ := m.Load(t.Context(), Request{Configs: []string{"/dev/fd/999"}})
	if _, err := m.Load(t.Context(), m.stored(failed.Request)); !strings.Contains(fmt.Sprint(err), "could not read") {
		t.Errorf("a pipe that was never read gives %v", err)
	}
}

func TestWhatARebootTakesIsKeptAndWhatIsDeletedIsGone(t *testing.T) {
	m := newMachine(t)
	m.inTmp("conf/a.yaml", joining("{file: ../token}"))
	m.inTmp("token", "earlier")
	m.inTmp("imds.json", `{"compute": {"name": "vm"}}`)
	t.Chdir(m.tmp)
	first := m.valid(Request{Configs: []string{"conf"}, IMDSFile: "imds.json"})
	t.Chdir("/")
	m.inTmp("token", token)
	latest := m.valid(m.stored(first.Request))
	if want := filepath.Join(m.tmp, "token"); !slices.Contains(latest.Inputs, want) {
		t.Errorf("the inputs %q lack %s", latest.Inputs, want)
	}

	m.check(os.Remove(filepath.Join(m.tmp, "token")))
	if _, err := m.resolve(latest, latest.Config.Discovery.BootstrapToken.Token); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a deleted file gives %v", err)
	}
	m.check(os.RemoveAll(filepath.Join(m.tmp, "conf")))
	deleted, err := m.Load(t.Context(), latest.Request)
	if !errors.Is(err, fs.ErrNotExist) || m.holds(deleted.Request, "apiServerEndpoint") || len(deleted.Inputs) != 2 {
		t.Errorf("a deleted config gives %v, and inputs %q", err, deleted.Inputs)
	}

	for range 2 {
		m.reboot()
		again := m.repeat(first, latest.Request)
		m.wantValue(again, again.Config.Discovery.BootstrapToken.Token, token)
		if again.Instance == nil {
			t.Error("the recorded instance is lost")
		}
	}
	m.check(os.MkdirAll(filepath.Join(m.tmp, "conf"), 0o700))
	m.repeat(first, latest.Request)
}

func TestUserDataIsFetchedEachTime(t *testing.T) {
	m, fetches := newMachine(t), 0
	m.FetchInstance = func(_ context.Context, cfg *config.NodeConfig) (*metadata.Instance, error) {
		fetches++
		name := strings.TrimPrefix(cfg.IMDS.Endpoint, "http://")
		return &metadata.Instance{UserData: []byte(joining(token) + "node: {name: " + name + "}")}, nil
	}
	first := m.valid(Request{Configs: []string{UserData, m.inTmp("a.yaml", "imds: {endpoint: 'http://mock'}")}})
	if again := m.repeat(first, first.Request); fetches != 2 || again.Config.Node.Name != "mock" {
		t.Errorf("%d fetches give the node %q", fetches, again.Config.Node.Name)
	}
}

func TestAksEnginesInputsAreKeptAsConverted(t *testing.T) {
	m := newMachine(t)
	m.onNode("/etc/default/kubelet", "KUBELET_CONFIG=--cloud-provider=external --max-pods=30\n#EOF\n")
	m.onNode("/var/lib/kubelet/kubeconfig", "clusters:\n- name: a\n  cluster:\n    server: https://192.0.2.1:443\n#EOF\n")
	m.onNode("/etc/kubernetes/certs/ca.crt", block("CERTIFICATE", "ca"))
	m.onNode("/etc/kubernetes/certs/client.crt", block("CERTIFICATE", "client"))
	m.onNode("/opt/azure/containers/kubelet.sh", "#!/bin/bash\n#EOF\n")
	key := base64.StdEncoding.EncodeToString([]byte(block("RSA PRIVATE KEY", "kubelet")))
	saved := m.inTmp("cse", "TENANT_ID=tenant KUBELET_PRIVATE_KEY="+key+
		" SERVICE_PRINCIPAL_CLIENT_ID=id SERVICE_PRINCIPAL_CLIENT_SECRET=planted")
	first := m.valid(Request{CSE: &CSE{EnvFile: saved, Wait: WaitBriefly}})
	m.onNode("/etc/default/kubelet", "overwritten")
	m.reboot()

	override := m.onNode(m.Host.Paths.ConfigDir+"/a.yaml", "cloudProvider: {config: {aadClientSecret: other}}")
	hidden := m.valid(m.stored(first.Request))
	m.check(os.Remove(override))
	again := m.repeat(first, m.valid(hidden.Request).Request)
	m.wantValue(again, again.Config.Credentials.ClientKey, key)
	m.wantValue(again, again.Config.CloudProvider.Config["aadClientSecret"].Value, "planted")

	without := first.Request.WithoutCloudCredentials()
	if m.repeat(first, without, Request.WithoutCloudCredentials); m.holds(without, "planted") {
		t.Error("the client secret is kept")
	}

	failed, _ := m.Load(t.Context(), Request{CSE: &CSE{EnvFile: saved}})
	if _, err := m.Load(t.Context(), m.stored(failed.Request)); !strings.Contains(fmt.Sprint(err), "aks-engine") {
		t.Errorf("inputs that were never converted give %v", err)
	}
}

func TestWithoutToken(t *testing.T) {
	const kubeadm = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: InitConfiguration\nbootstrapTokens: [{token: " + token +
		"}]\n---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: JoinConfiguration\ndiscovery:\n" +
		"  bootstrapToken: {apiServerEndpoint: 'h:1', unsafeSkipCAVerification: true, token: " + token + "}\n"
	var zipped bytes.Buffer
	writer := gzip.NewWriter(&zipped)
	if _, err := writer.Write([]byte(joining(token))); errors.Join(err, writer.Close()) != nil {
		t.Fatal(err)
	}
	pipe := func(content string) func(*machine) Loaded {
		return func(m *machine) Loaded { return m.piped(content) }
	}
	for name, start := range map[string]func(*machine) Loaded{
		"inline":     pipe(joining(token) + "  tlsBootstrapToken: " + token + " # was " + token + "\n"),
		"alias":      pipe(joining("&t "+token) + "  tlsBootstrapToken: *t\n"),
		"overridden": pipe(joining(token) + "---\n" + joining("zzzzzz.0123456789abcdef")),
		"merge key":  pipe(header + "<<: [{discovery: {tlsBootstrapToken: " + token + "}}]\n---\n" + joining(token)),
		"gzip":       pipe(zipped.String()),
		"kubeadm":    pipe(kubeadm),
		"variable":   pipe(joining("{env: JOIN}")),
		"JSON": pipe(`{"apiVersion": "azure-node-agent\/v1", "kind": "NodeConfig", "discovery": {"bootstrapToken":` +
			`{"apiServerEndpoint": "h:1", "unsafeSkipCAVerification": true, "token": "` + token + `"}}}`),
		"MIME": pipe("Content-Type: text/x-azure-node-agent\nContent-Transfer-Encoding: base64\n\n" +
			base64.StdEncoding.EncodeToString([]byte(joining(token)))),
		"files": func(m *machine) Loaded {
			m.inTmp("token", token)
			return m.valid(Request{Configs: []string{m.inTmp("a.yaml", joining("{file: token}"))}})
		},
		"flags": func(m *machine) Loaded {
			return m.valid(Request{Join: Join{
				Args: []string{"h:1"}, Token: token, TLSBootstrapToken: token, SkipVerification: new(true),
			}})
		},
		"discovery file": func(m *machine) Loaded {
			return m.valid(Request{Join: Join{File: m.inTmp("kubeconfig", "users: [{user: {token: "+token+"}}]")}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			t.Setenv("JOIN", token)
			first := start(m)
			before := m.json(first.Request)
			without := first.Request.WithoutToken()
			if m.json(first.Request) != before {
				t.Error("the first request has changed")
			}
			m.repeat(first, without, Request.WithoutToken)
			m.reboot()
			again := m.repeat(first, without, Request.WithoutToken)
			if _, secrets := first.Revision(); m.holds(without, token) || len(secrets) > 0 {
				t.Errorf("a token is kept in %s or %v", m.json(without), secrets)
			}
			var needed config.Value
			if discovery := again.Config.Discovery; discovery.File != nil {
				needed.File = discovery.File.KubeConfigPath
			} else {
				needed = discovery.BootstrapToken.Token
			}
			if _, err := m.resolve(again, needed); !errors.Is(err, errNotKept) {
				t.Errorf("reading the token gives %v", err)
			}
		})
	}
}

func TestWithoutTokenLeavesWhatOnlyLooksLikeOne(t *testing.T) {
	m := newMachine(t)
	first := m.piped(joining(token) + "files: [{path: /a, mode: 0640, secret: " + token + "}]\nsysctls: {a: 1.30}")
	again := m.repeat(first, first.Request.WithoutToken(), Request.WithoutToken)
	m.wantValue(again, again.Config.Files[0].Secret, token)
}

func TestWithoutCloudCredentials(t *testing.T) {
	m := newMachine(t)
	file := m.inTmp("a.yaml", joining(token)+`
cloudProvider: {config: {aadClientId: id, AADClientSecret: planted, myPassword: planted, myOption: stays}}
containerd: {registries: {r.test: {username: id, password: pull}}}`)
	first := m.valid(Request{Configs: []string{file}})
	first.Request = first.Request.WithoutCloudCredentials()
	m.repeat(first, first.Request, Request.WithoutCloudCredentials)
	revision, secrets := first.Revision()
	if m.holds(first.Request, "planted") || strings.Contains(fmt.Sprint(secrets), "planted") || len(secrets) != 1 {
		t.Errorf("a credential is kept in %s or %v", m.json(first.Request), secrets)
	}
	m.onNode(m.Host.Paths.ConfigFile, joining(token))
	_, err := m.LoadRevision(t.Context(), Request{}.WithoutCloudCredentials(), revision, secrets)
	m.check(err)

	m.inTmp("a.yaml", joining(token)+"cloudProvider: {write: always, config: {aadClientSecret: planted}}")
	if !m.holds(m.valid(first.Request).Request, "planted") {
		t.Error("a new config has lost its credential")
	}
}

func TestTheDaemonsFlagsCountOnlyIfTheRunNamedNoSource(t *testing.T) {
	own := []string{"/own.yaml"}
	for _, c := range []struct {
		latest Request
		want   []string
	}{
		{Request{}, own},
		{Request{Configs: []string{"/earlier.yaml"}, ByDaemon: true}, own},
		{Request{Configs: []string{"/run.yaml"}}, []string{"/run.yaml"}},
		{Request{Join: Join{Token: token}}, nil},
		{Request{CSE: &CSE{}}, nil},
	} {
		if got := c.latest.ForDaemon(own, "").Configs; !slices.Equal(got, c.want) {
			t.Errorf("after %+v it reads %q, want %q", c.latest, got, c.want)
		}
	}
	m := newMachine(t)
	t.Setenv("JOIN", token)
	m.onNode(m.Host.Paths.ConfigFile, joining("{env: JOIN}"))
	if m.holds(m.valid(Request{}.ForDaemon(nil, "")).Request, token) {
		t.Error("the daemon's own variable is kept")
	}
}

func TestAKeptLayerStillRemovesAndOverrides(t *testing.T) {
	m := newMachine(t)
	m.inTmp("base.yaml", joining(token))
	first := m.piped("sysctls: {a: null}\ndaemon: {repairDrift: false}\nnode:\nkubelet: {flags: {--v: 2}}",
		filepath.Join(m.tmp, "base.yaml"))
	m.inTmp("base.yaml", joining(token)+"sysctls: {a: x, b: y}\ndaemon: {repairDrift: true}\nnode: {name: later}")
	cfg := m.valid(m.stored(first.Request.WithoutToken())).Config
	got := fmt.Sprint([]any{cfg.Sysctls, cfg.Daemon.RepairDrift, cfg.Node.Name, cfg.Kubelet.Flags})
	if want := "[map[b:y] false later map[--v:2]]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
