package cloudinit

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/config/encode"
	"azure-node-agent/agent/plaintext"
	"azure-node-agent/test/configtest"
	"azure-node-agent/test/must"
)

// written returns the files that cloud-init would write.
func written(t *testing.T, cloudConfig []byte) map[string]string {
	t.Helper()
	var doc struct {
		Files    []struct{ Path, Permissions, Encoding, Content string } `yaml:"write_files"`
		Commands []string                                                `yaml:"runcmd"`
		Boot     []string                                                `yaml:"bootcmd"`
	}
	if err := yaml.Unmarshal(cloudConfig, &doc); err != nil || !bytes.HasPrefix(cloudConfig, []byte("#cloud-config\n")) {
		t.Fatalf("%v in %s", err, cloudConfig)
	}
	configtest.Equal(t, []string{syncCommand, "PATH=$PATH:/opt/bin agent run || exit $?"}, doc.Commands)
	configtest.Equal(t, []string{rewriteCommand}, doc.Boot)
	files := map[string]string{}
	for _, f := range doc.Files {
		configtest.Equal(t, "0600", f.Permissions)
		content := []byte(f.Content)
		if f.Encoding != "" {
			content = must.Value(base64.StdEncoding.DecodeString(f.Content))
		}
		if f.Encoding == "gz+b64" {
			content = must.Value(plaintext.Unpack(content))
		}
		files[f.Path] = string(content)
	}
	return files
}

func TestCloudInitCarriesTheConfigAndItsFiles(t *testing.T) {
	dir, ca, pfx := t.TempDir(), configtest.RandomPEM("CERTIFICATE"), "\x30\x82\x00\xff"
	configtest.WriteFile(t, dir, "my ca.crt", ca)
	configtest.WriteFile(t, dir, "sp.pfx", pfx)
	configtest.WriteFile(t, dir, "cluster.conf", "users: [{user: {token: x}}]\n")
	file := configtest.WriteFile(t, dir, "c.yaml", configtest.Header+`discovery:
  file: {kubeConfigPath: cluster.conf}
  tlsBootstrapToken: `+configtest.Token+`
trustedCAs: [{file: my ca.crt}, {file: my ca.crt}, {file: /in/the/image.crt}]
cloudProvider:
  clientCert: {file: sp.pfx}
  config: {aadClientCertPassword: {env: PASSWORD}}
kubelet: {flags: {--a: "{{ b }} {% c %} {# ü"}}
`)
	c, found := decode.Load(must.Value(decode.ReadSources(file))...)
	configtest.Findings(t, found)

	out, found := Render(c)
	var warnings []string
	for _, f := range found {
		warnings = append(warnings, fmt.Sprintf("%s %s %.13s", f.Severity, f.Field, f.Message))
	}
	configtest.Equal(t, []string{
		"warning discovery.tlsBootstrapToken puts a secret",
		"warning cloudProvider.config.aadClientCertPassword environment v",
		"warning cloudProvider.clientCert puts a secret", "warning trustedCAs[2] /in/the/image",
		"warning discovery.file.kubeConfigPath puts a secret",
	}, warnings)
	if jinjaMarkup.Match(out) || bytes.ContainsFunc(out, func(r rune) bool { return r > '~' }) {
		t.Errorf("not plain ASCII without jinja markup:\n%s", out)
	}

	files := written(t, out)
	configtest.Equal(t, 4, len(files))
	onNode := configtest.MustLoad(t, files["/etc/azure-node-agent/config.yaml"])
	configtest.Equal(t, ca, files[onNode.TrustedCAs[1].File])
	configtest.Equal(t, pfx, files[onNode.CloudProvider.ClientCert.File])
	configtest.Equal(t, "3-cluster.conf", path.Base(onNode.Discovery.File.KubeConfigPath))
	configtest.Equal(t, "/in/the/image.crt", onNode.TrustedCAs[2].File)
	configtest.Equal(t, c.Kubelet, onNode.Kubelet)
	configtest.Equal(t, config.Literal(configtest.Token), onNode.Discovery.TLSBootstrapToken)
}

func TestCloudInitKeepsToAzuresLimit(t *testing.T) {
	withFlag := func(value string) *config.NodeConfig {
		return configtest.MustLoad(t, configtest.Header+configtest.TokenDiscovery, "kubelet: {flags: {--a: "+value+"}}")
	}
	compressible := withFlag(strings.Repeat("x", 100_000))
	out, _ := Render(compressible)
	if n := base64.StdEncoding.EncodedLen(len(out)); n > 87_380 {
		t.Errorf("%d characters of base64", n)
	}
	configtest.Equal(t, compressible, configtest.MustLoad(t, written(t, out)[nodeConfigPath]))

	noise := make([]byte, 60_000)
	must.Value(rand.Read(noise))
	out, found := Render(withFlag(base64.StdEncoding.EncodeToString(noise)))
	configtest.ErrorHas(t, found.Err(), "Azure takes 65535")
	configtest.Equal(t, 0, len(out))
}

func TestCloudInitGivesUpTheSyncBeforeItRefusesAConfig(t *testing.T) {
	noise := make([]byte, 49_500)
	must.Value(rand.Read(noise))
	var outcomes []string
	for size := 47_000; size <= len(noise); size += 125 {
		out, found := Render(configtest.MustLoad(t, configtest.Base,
			"kubelet: {flags: {--a: x"+base64.StdEncoding.EncodeToString(noise[:size])+"}}"))
		outcomes = append(outcomes, fmt.Sprintf("runs=%t syncs=%t warns=%t",
			bytes.Contains(out, []byte(runCommand)), bytes.Contains(out, []byte(syncedNote)),
			strings.Contains(fmt.Sprint(found), "power cut")))
		if len(out) > maxCustomData {
			t.Errorf("%d bytes", len(out))
		}
	}
	configtest.Equal(t, []string{"runs=true syncs=true warns=false", "runs=true syncs=false warns=true",
		"runs=false syncs=false warns=false"}, slices.Compact(outcomes))
}

func TestAnyTextSurvivesTheViewAndCloudInit(t *testing.T) {
	configtest.Check(t, func(rt *rapid.T) {
		text := configtest.AnyText.Draw(rt, "text")
		c, found := decode.Load(decode.Source{Data: []byte(configtest.Base)}, decode.Layer("code", &config.NodeConfig{
			Containerd: config.Containerd{Config: rapid.MapOfN(configtest.AnyText, configtest.AnyText.AsAny(), 1, 4).Draw(rt,
				"settings")},
			Kubelet: config.Kubelet{Flags: map[string]string{"--a": text}, Config: map[string]any{"providerID": text}},
			CloudProvider: config.CloudProvider{Config: map[string]config.CloudSetting{
				"tags": {JSON: must.Value(encode.CompactJSON(text))},
			}},
		}))
		if len(found) > 0 || c.Kubelet.Flags["--a"] != text {
			rt.Fatalf("flag = %q, findings = %v", c.Kubelet.Flags["--a"], found)
		}
		cloudConfig, _ := Render(&config.NodeConfig{Containerd: c.Containerd, Kubelet: c.Kubelet,
			CloudProvider: c.CloudProvider})
		for _, saved := range []string{string(must.Value(c.View().YAML())), string(must.Value(c.View().JSON())),
			written(t, cloudConfig)[nodeConfigPath]} {
			again, found := configtest.Load(configtest.Base, saved)
			if d := configtest.Diff(c, again); d != "" || len(found) > 0 {
				rt.Fatalf("%s\n%v\n%s", saved, found, d)
			}
		}
	})
}
