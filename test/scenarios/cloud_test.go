//go:build linux

package scenarios

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"azure-node-agent/test/standin"
)

// cloudFolder is a folder of inputs, from which the agent provisions a tree.
type cloudFolder struct{ agent, dir string }

func newCloudFolder(t *testing.T, agent string, more map[string]string) cloudFolder {
	t.Helper()
	folder := cloudFolder{agent, t.TempDir()}
	files := keyFiles(t, "", "vm1")
	files["base.yaml"], files["imds.json"] = baseConfig, string(standin.NewVM("VM1", "10.240.0.4").Document())
	maps.Copy(files, more)
	if err := writeMissing(folder.dir, files); err != nil {
		t.Fatal(err)
	}
	return folder
}

func (f cloudFolder) run(t *testing.T, root, layer string, flags ...string) (output string, code int) {
	t.Helper()
	always := strings.Fields("run --config base.yaml --config - --log-level trace --root " + root)
	command := exec.Command(f.agent, append(always, flags...)...)
	command.Dir, command.Stdin, command.Env = f.dir, strings.NewReader(layer), []string{}
	out, err := command.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		t.Fatal(err)
	}
	if strings.Contains(string(out), "planted") || strings.Contains(string(out), standin.TokenPrefix) {
		t.Errorf("a secret is in the output:\n%s", out)
	}
	return string(out), command.ProcessState.ExitCode()
}

func (f cloudFolder) mustRun(t *testing.T, root, layer string, flags ...string) {
	t.Helper()
	if output, code := f.run(t, root, layer, flags...); code != 0 {
		t.Fatalf("exit %d for %s:\n%s", code, layer, output)
	}
}

// read gives "" for a missing file.
func (f cloudFolder) read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(f.dir, path))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	return string(content)
}

func TestCloud(t *testing.T) {
	agent := buildAgent(t)
	t.Run("flags on 1.24", func(t *testing.T) { testCloudFlags(t, agent, "1.24.3", "azure") })
	t.Run("flags on 1.34", func(t *testing.T) { testCloudFlags(t, agent, "1.34.3", "external") })
	t.Run("key vault", func(t *testing.T) { testKeyVault(t, agent) })
	t.Run("Secret out of reach", func(t *testing.T) { testSecretOutOfReach(t, agent) })
	t.Run("older IMDS of Azure Stack Hub", func(t *testing.T) { testStackHubIMDS(t, agent) })
}

// testCloudFlags tries each of the three flags absent, empty and set.
func testCloudFlags(t *testing.T, agent, version, provider string) {
	t.Helper()
	t.Parallel()
	folder := newCloudFolder(t, agent, nil)
	names := []string{"--cloud-provider", "--cloud-config", "--azure-container-registry-config"}
	values := []string{provider, "/etc/kubernetes/azure.json", "/etc/kubernetes/azure.json"}
	for combination := range 27 {
		flags, empty := map[string]string{}, 0
		for i, state := range []int{combination % 3, combination / 3 % 3, combination / 9} {
			switch state {
			case 1:
				flags[names[i]] = ""
				empty++
			case 2:
				flags[names[i]] = values[i]
			}
		}
		encoded, err := json.Marshal(flags)
		if err != nil {
			t.Fatal(err)
		}
		root := fmt.Sprint("node", combination)
		layer := fmt.Sprintf("kubelet: {version: %s, flags: %s}\n", version, encoded)
		folder.mustRun(t, root, layer+"cloudProvider: {config: {aadClientSecret: planted}}", "--imds-file", "imds.json")

		written := folder.read(t, root+"/etc/kubernetes/azure.json")
		if got, want := strings.Contains(written, "planted"), empty < 3; got != want {
			t.Errorf("%s: azure.json with the secret: %t, want %t", encoded, got, want)
		}
		// The registry flag defaults to --cloud-config, or to the in-tree file if that is empty.
		file, statesFile := flags["--cloud-config"]
		_, statesRegistry := flags["--azure-container-registry-config"]
		usesDefault := !statesFile || file == "" && !statesRegistry
		inTree := folder.read(t, root+"/etc/kubernetes/in-tree-azure.json")
		if got, want := inTree != "", flags["--cloud-provider"] == "azure" && usesDefault; got != want {
			t.Errorf("%s: in-tree-azure.json: %t, want %t", encoded, got, want)
		}
		var state struct{ OwedRestarts map[string][]string }
		if err := json.Unmarshal([]byte(folder.read(t, root+"/var/lib/azure-node-agent/state.json")), &state); err != nil {
			t.Fatal(err)
		}
		reads := provider == "azure" && (flags[names[2]] != "" || flags[names[0]] != "" && file != "")
		if got := slices.Contains(state.OwedRestarts["kubelet"], values[1]); got != reads {
			t.Errorf("%s: azure.json restarts kubelet: %t, want %t", encoded, got, reads)
		}
		if folder.read(t, root+"/etc/kubernetes/certs/client.key") == "" {
			t.Errorf("%s: the certificates are missing", encoded)
		}
	}
}

// tunnelTo is an HTTP proxy that wants a password, and connects every client to one address.
func tunnelTo(t *testing.T, address, password string) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Authorization", r.Header.Get("Proxy-Authorization"))
		if _, given, _ := r.BasicAuth(); given != password || r.Method != http.MethodConnect {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		far, err := net.Dial("tcp", address)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer func() { _ = far.Close() }()
		near, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer func() { _ = near.Close() }()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(near, far) }()
		_, _ = io.Copy(far, near)
	}))
	t.Cleanup(server.Close)
	return "http://user:" + password + "@" + server.Listener.Addr().String()
}

// The vault's name does not resolve and its CA is private, so only the config's proxy and trust reach it.
func testKeyVault(t *testing.T, agent string) {
	t.Helper()
	vault, err := standin.NewKeyVault("vault.invalid")
	if err != nil {
		t.Fatal(err)
	}
	// The first two secrets are answered only when both have been asked for.
	var (
		asked     atomic.Int32
		bothAsked = make(chan struct{})
		release   = sync.OnceFunc(func() { close(bothAsked) })
	)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			if asked.Add(1) == 2 {
				release()
			}
			select {
			case <-bothAsked:
			case <-time.After(20 * time.Second):
				t.Error("the secrets are fetched one after another")
			}
		}
		vault.ServeHTTP(w, r)
	}))
	server.Listener = vault.Listener(server.Listener)
	server.Start()
	t.Cleanup(server.Close)
	imds := standin.NewIMDS(standin.NewVM("VM1", "10.240.0.4"))
	imds.SetIdentities(standin.SystemIdentity())
	imdsServer := httptest.NewServer(imds)
	t.Cleanup(imdsServer.Close)

	vault.SetSecret("client", "planted\"secret\n")
	vault.SetSecret("tenant", "my-tenant")
	folder := newCloudFolder(t, agent, map[string]string{"vault-ca.crt": string(vault.CAPEM()), "vault.yaml": fmt.Sprintf(`
imds: {endpoint: %q}
keyVault: {allowedHosts: [vault.invalid], timeout: 1m}
proxy: {http: %[2]q, https: %[2]q}
trustedCAs: [{file: vault-ca.crt}]
cloudProvider:
  config:
    tenantId: {keyVault: "https://vault.invalid/secrets/tenant"}
    aadClientSecret: {keyVault: "https://vault.invalid/secrets/client"}
    aadClientCertPassword: {keyVault: "https://vault.invalid/secrets/client"}
`, imdsServer.URL, tunnelTo(t, server.Listener.Addr().String(), "planted-password"))})

	folder.mustRun(t, "node", "", "--config", "vault.yaml")
	got := folder.read(t, azureJSON)
	if strings.Count(got, `"planted\"secret\n"`) != 2 || !strings.Contains(got, `"my-tenant"`) || asked.Load() != 2 {
		t.Errorf("after %d reads of 2 secrets, azure.json is %s", asked.Load(), got)
	}

	// A VM with no default identity reads the vault as the one in azure.json, unless that is in the vault too.
	reader := standin.UserIdentity("reader", "55555555-5555-5555-5555-555555555555")
	imds.SetIdentities(standin.UserIdentity("other", "66666666-6666-6666-6666-666666666666"), reader)
	const named = "cloudProvider: {config: {userAssignedIdentityID: %s}}"
	folder.mustRun(t, "node", fmt.Sprintf(named, reader.ClientID), "--config", "vault.yaml")
	inVault := fmt.Sprintf(named, `{keyVault: "https://vault.invalid/secrets/tenant"}`)
	output, code := folder.run(t, "node", inVault, "--config", "vault.yaml")
	if code != 66 || !strings.Contains(output, "keyVault.identity") {
		t.Errorf("no default identity gives exit %d:\n%s", code, output)
	}

	const lacking = `cloudProvider: {config: {subnetName: {keyVault: "https://vault.invalid/secrets/lacking"},
  userAssignedIdentityID: %s}}`
	folder.run(t, "fresh", fmt.Sprintf(lacking, reader.ClientID), "--config", "vault.yaml")
	if found, _, code := finish(t, folder.command("doctor", "--root", "fresh")); code != 66 ||
		!strings.Contains(found, "lacking") {
		t.Errorf("doctor exits %d, and does not give the run's cause:\n%s", code, found)
	}
	imds.SetIdentities(standin.SystemIdentity())

	vault.SetForbidden("client", true)
	output, code = folder.run(t, "node", "", "--config", "vault.yaml")
	if code != 66 || !strings.Contains(output, "Key Vault Secrets User") {
		t.Errorf("a forbidden secret gives exit %d:\n%s", code, output)
	}
	folder.mustRun(t, "node", "cloudProvider: {write: withoutCredentials}", "--config", "vault.yaml")
	before := len(vault.Requests())
	folder.mustRun(t, "node", noCloudLayer, "--config", "vault.yaml")
	if after := len(vault.Requests()); after != before {
		t.Errorf("a pool with no azure.json sent the vault %d requests", after-before)
	}
}

func testStackHubIMDS(t *testing.T, agent string) {
	t.Helper()
	vm := standin.NewVM("VM1", "10.240.0.4")
	vm.Environment = "AzureStack"
	imds := standin.NewIMDS(vm)
	imds.SetStackHub("2019-03-11")
	server := httptest.NewServer(imds)
	t.Cleanup(server.Close)
	folder := newCloudFolder(t, agent, nil)
	folder.mustRun(t, "node", fmt.Sprintf("imds: {endpoint: %q, timeout: 20s}\n"+
		"cloudProvider: {config: {resourceManagerEndpoint: https://management.invalid/}}", server.URL))
	got := folder.read(t, azureJSON)
	if !strings.Contains(got, `"cloud": "AzureStackCloud"`) || !strings.Contains(got, vm.SubscriptionID) {
		t.Errorf("azure.json is %s", got)
	}
}

// Until the Secret is read, a new node gets no credential and an old one keeps its file.
func testSecretOutOfReach(t *testing.T, agent string) {
	t.Helper()
	// The cluster's CA does not vouch for this server.
	server := httptest.NewUnstartedServer(nil)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	folder := newCloudFolder(t, agent, nil)
	holdsSecret := func(readSecret bool) bool {
		folder.mustRun(t, "node", fmt.Sprintf("cluster: {apiServer: %q}\n"+
			"cloudProvider: {readSecret: %t, config: {aadClientSecret: planted}}", server.URL, readSecret),
			"--imds-file", "imds.json", "--only", "azure-json")
		content := folder.read(t, "node/etc/kubernetes/azure.json")
		if !strings.Contains(content, "vmType") {
			t.Errorf("azure.json is %q", content)
		}
		return strings.Contains(content, "planted")
	}
	got := []bool{holdsSecret(true), holdsSecret(false), holdsSecret(true)}
	if !slices.Equal(got, []bool{false, true, true}) {
		t.Errorf("azure.json holds the credential: %v", got)
	}
}
