package config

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

	"azure-node-agent/agent/plaintext"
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
	assertEqual(t, []string{syncCommand, "agent run || exit $?"}, doc.Commands)
	assertEqual(t, []string{rewriteCommand}, doc.Boot)
	files := map[string]string{}
	for _, f := range doc.Files {
		assertEqual(t, "0600", f.Permissions)
		content := []byte(f.Content)
		if f.Encoding != "" {
			content = must.Value(base64.StdEncoding.DecodeString(f.Content))
		}
		if f.Encoding == "gz+b64" {
			content = must.Value(plaintext.Expand(content))
		}
		files[f.Path] = string(content)
	}
	return files
}

func TestCloudInitCarriesTheConfigAndItsFiles(t *testing.T) {
	dir, ca, pfx := t.TempDir(), randomPEM("CERTIFICATE"), "\x30\x82\x00\xff"
	writeFile(t, dir, "my ca.crt", ca)
	writeFile(t, dir, "sp.pfx", pfx)
	writeFile(t, dir, "cluster.conf", "users: [{user: {token: x}}]\n")
	c, found := Load(must.Value(ReadSources(writeFile(t, dir, "c.yaml", header+`discovery:
  file: {kubeConfigPath: cluster.conf}
  tlsBootstrapToken: `+testToken+`
trustedCAs: [{file: my ca.crt}, {file: my ca.crt}, {file: /in/the/image.crt}]
cloudProvider:
  clientCert: {file: sp.pfx}
  config: {aadClientCertPassword: {env: PASSWORD}}
kubelet: {flags: {--a: "{{ b }} {% c %} {# ü"}}
`)))...)
	assertFindings(t, found)

	out, found := CloudInit(c)
	var warnings []string
	for _, f := range found {
		warnings = append(warnings, fmt.Sprintf("%s %s %.13s", f.Severity, f.Field, f.Message))
	}
	assertEqual(t, []string{
		"warning discovery.tlsBootstrapToken puts a secret", "warning cloudProvider.config.aadClientCertPassword environment v",
		"warning cloudProvider.clientCert puts a secret", "warning trustedCAs[2] /in/the/image", "warning discovery.file.kubeConfigPath puts a secret",
	}, warnings)
	if jinjaMarkup.Match(out) || bytes.ContainsFunc(out, func(r rune) bool { return r > '~' }) {
		t.Errorf("not plain ASCII without jinja markup:\n%s", out)
	}

	files := written(t, out)
	assertEqual(t, 4, len(files))
	onNode := mustLoad(t, files["/etc/azure-node-agent/config.yaml"])
	assertEqual(t, ca, files[onNode.TrustedCAs[1].File])
	assertEqual(t, pfx, files[onNode.CloudProvider.ClientCert.File])
	assertEqual(t, "3-cluster.conf", path.Base(onNode.Discovery.File.KubeConfigPath))
	assertEqual(t, "/in/the/image.crt", onNode.TrustedCAs[2].File)
	assertEqual(t, c.Kubelet, onNode.Kubelet)
	assertEqual(t, Literal(testToken), onNode.Discovery.TLSBootstrapToken)
}

func TestCloudInitKeepsToAzuresLimit(t *testing.T) {
	withFlag := func(value string) *NodeConfig {
		return mustLoad(t, header+tokenDiscovery, "kubelet: {flags: {--a: "+value+"}}")
	}
	compressible := withFlag(strings.Repeat("x", 100_000))
	out, _ := CloudInit(compressible)
	if n := base64.StdEncoding.EncodedLen(len(out)); n > 87_380 {
		t.Errorf("%d characters of base64", n)
	}
	assertEqual(t, compressible, mustLoad(t, written(t, out)[nodeConfigPath]))

	noise := make([]byte, 60_000)
	must.Value(rand.Read(noise))
	out, found := CloudInit(withFlag(base64.StdEncoding.EncodeToString(noise)))
	assertError(t, found.Err(), "Azure takes 65535")
	assertEqual(t, 0, len(out))
}

func TestCloudInitGivesUpTheSyncBeforeItRefusesAConfig(t *testing.T) {
	noise := make([]byte, 49_500)
	must.Value(rand.Read(noise))
	var outcomes []string
	for size := 47_000; size <= len(noise); size += 125 {
		out, found := CloudInit(mustLoad(t, base, "kubelet: {flags: {--a: x"+base64.StdEncoding.EncodeToString(noise[:size])+"}}"))
		outcomes = append(outcomes, fmt.Sprintf("runs=%t syncs=%t warns=%t",
			bytes.Contains(out, []byte(runCommand)), bytes.Contains(out, []byte(syncedNote)), strings.Contains(fmt.Sprint(found), "power cut")))
		if len(out) > maxCustomData {
			t.Errorf("%d bytes", len(out))
		}
	}
	assertEqual(t, []string{"runs=true syncs=true warns=false", "runs=true syncs=false warns=true", "runs=false syncs=false warns=false"}, slices.Compact(outcomes))
}
