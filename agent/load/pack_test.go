package load

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/config/userdata"
	"azure-node-agent/agent/host"
	"azure-node-agent/test/configtest"
	"azure-node-agent/test/must"
)

const fromVault = `{keyVault: "https://v.vault.azure.net/secrets/s"}`

// pack lays a layer over a config with no secret, in a new folder that also holds the files.
func pack(t *testing.T, layer string, files map[string]string) (Packed, config.Findings) {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		configtest.WriteFile(t, dir, name, content)
	}
	cfg, findings := decode.Load(decode.Source{
		Name: filepath.Join(dir, "pool.yaml"), Dir: dir, Data: []byte(joining(fromVault) + "---\n" + layer),
	})
	must.Succeed(t, findings.Err())
	return Pack(cfg, host.LayoutOf(host.Linux))
}

// onVM reads user data as a node does, and checks that it gives the promised revision.
func onVM(t *testing.T, packed Packed) *config.NodeConfig {
	t.Helper()
	data := must.Value(base64.StdEncoding.DecodeString(must.Value(packed.Base64())))
	cfg, findings := decode.Load(must.Value(userdata.Sources(data))...)
	configtest.Findings(t, findings)
	if revision, _ := split(cfg); revision.Name != packed.Revision || !cfg.Daemon.ProvisionAtBoot {
		t.Errorf("revision %s, promised %s; daemon: %+v", revision.Name, packed.Revision, cfg.Daemon)
	}
	return cfg
}

func TestPackKeepsFilesByteForByte(t *testing.T) {
	for _, content := range []string{
		"", "a\n", "no end", "dos\r\n", "\ufeffcafé \"\\\" 😀\u2028\u0085\n\n", " {{ x }}\t\n", "\x00\xff\x1f\x8b", "true",
		configtest.UTF16(unicode.LittleEndian, "wide"), configtest.Gzipped("zipped"),
	} {
		packed, findings := pack(t, "files: [{path: /etc/f, content: {file: f}}]", map[string]string{"f": content})
		configtest.Findings(t, findings)
		file := onVM(t, packed).Files[0]
		got := must.Value(config.Resolver{}.Bytes(t.Context(), file.Content))
		if file.Base64 {
			got = must.Value(base64.StdEncoding.DecodeString(string(got)))
		}
		if text := must.Value(packed.Text()); string(got) != content || nonASCII.MatchString(text) {
			t.Errorf("%q arrived as %q, from:\n%s", content, got, text)
		}
	}
}

func TestPackGivesOneRevisionHoweverFilesWereSaved(t *testing.T) {
	const layer = `trustedCAs: [{file: ca}]
proxy: {https: {file: proxy}}
cloudProvider: {config: {useInstanceMetadata: {file: flag}, tags: {file: flag}}}`
	ca := block("CERTIFICATE", "ca")
	inline, _ := pack(t, fmt.Sprintf(`trustedCAs: [%q]
proxy: {https: "http://proxy:3128"}
cloudProvider: {config: {useInstanceMetadata: true, tags: "true"}}`, ca), nil)
	for name, save := range map[string]func(string) string{
		"plain":        func(text string) string { return text },
		"BOM and CRLF": func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") },
		"UTF-16":       func(text string) string { return configtest.UTF16(unicode.LittleEndian, text) },
	} {
		packed, findings := pack(t, layer,
			map[string]string{"ca": save(ca), "proxy": save("http://proxy:3128\n"), "flag": save("true\n")})
		configtest.Findings(t, findings)
		if onVM(t, packed); packed.Revision != inline.Revision {
			t.Errorf("%s gives\n%s\nand inline values give\n%s", name, packed.document, inline.document)
		}
	}
}

func TestPackRefusesEverySecret(t *testing.T) {
	key := block("PRIVATE KEY", "planted")
	files := map[string]string{
		"text": "planted\n", "key": key, "bundle": block("CERTIFICATE", "ca") + key, "url": "http://u:planted@proxy",
		"token": token, "kubeconfig": "users: [{user: {token: planted}}]",
	}
	for layer, want := range map[string]string{
		"discovery: {bootstrapToken: {token: " + token + "}}": "discovery.bootstrapToken.token: is a secret",
		"discovery: {bootstrapToken: {token: {file: token}}}": "discovery.bootstrapToken.token: is a secret",
		"discovery: {bootstrapToken: {token: {env: TOKEN}}}":  "TOKEN will not be set on the VM",

		"files: [{path: /f, content: '{\"auth\": \"planted==\"}'}]":    "content: is a secret",
		"files: [{path: /f, content: " + token + "}]":                  "content: is a secret",
		"hooks: [{name: h, command: [a], env: {API_TOKEN: planted}}]":  "API_TOKEN: holds a secret",
		"hooks: [{name: h, command: [a, 'https://u:planted@h']}]":      "command[1]: holds a secret",
		"cloudProvider: {config: {aadClientSecret: planted}}":          "aadClientSecret: is a secret",
		"cloudProvider: {config: {aadClientSecret: {file: text}}}":     "aadClientSecret: is a secret",
		"cloudProvider: {config: {myPassword: planted}}":               "myPassword: holds a secret",
		"cloudProvider: {config: {myPassword: {file: text}}}":          "myPassword: holds a secret",
		"trustedCAs: [{file: bundle}]":                                 "trustedCAs[0]: is a secret",
		"proxy: {http: {file: url}}":                                   "proxy.http: is a secret",
		"files: [{path: /f, secret: {file: text}}]":                    "files[0].secret: is a secret",
		"files: [{path: /f, content: {file: key}}]":                    "files[0].content: is a secret",
		"hooks: [{name: h, command: [a], secretEnv: {A: planted}}]":    "secretEnv.A: is a secret",
		"hooks: [{name: h, command: [a, " + strconv.Quote(key) + "]}]": "command[1]: holds a secret",

		"kubelet: {flags: {--manifest-url-header: 'a:planted'}}": "--manifest-url-header: holds a secret",

		"discovery: {bootstrapToken: null, file: {kubeConfigPath: kubeconfig}}":              "has credentials",
		"discovery: {bootstrapToken: null, file: {kubeConfigPath: 'https://h/k?s=planted'}}": "holds a secret",
	} {
		packed, findings := pack(t, layer, files)
		configtest.ErrorHas(t, findings.Err(), want)
		if said := fmt.Sprint(findings); packed.document != nil || strings.Contains(said, "planted") {
			t.Errorf("%s gives %q and %s", layer, packed.document, said)
		}
	}
}

func TestPackTakesWhatOnlyLooksSecret(t *testing.T) {
	packed, findings := pack(t, `discovery: null
cluster: {apiServer: "https://h:1", ca: {file: cert}}
credentials: {clientCert: {file: cert}, clientKey: {file: /etc/written.key}}
cloudProvider: {config: {aadClientSecret: msi, newFeature: true}}
files: [{path: /etc/written.key, secret: `+fromVault+`}]`, map[string]string{"cert": block("CERTIFICATE", "c")})
	configtest.Findings(t, findings)
	if text := must.Value(packed.Text()); strings.Count(text, "BEGIN CERTIFICATE") != 2 {
		t.Errorf("the user data is:\n%s", text)
	}
}

func TestPackTellsAFileOfTheImageFromATypo(t *testing.T) {
	_, findings := pack(t, "trustedCAs: [{file: /only/in/the/image.crt}]", nil)
	if findings.Err() != nil || !strings.Contains(fmt.Sprint(findings), "must be in the VM's image") {
		t.Errorf("the findings are %v", findings)
	}
	_, findings = pack(t, "trustedCAs: [{file: certs/typo.crt}]", nil)
	configtest.ErrorHas(t, findings.Err(), "trustedCAs[0]: cannot read")
}

func TestPackCarriesADiscoveryFile(t *testing.T) {
	const kubeconfig = "clusters: [{cluster: {server: 'https://h:1'}}]\n"
	packed, findings := pack(t, "discovery: {bootstrapToken: null, file: {kubeConfigPath: k}, tlsBootstrapToken: "+
		fromVault+"}", map[string]string{"k": kubeconfig})
	configtest.Findings(t, findings)
	cfg := onVM(t, packed)
	if file := cfg.Files[0]; file.Path != cfg.Discovery.File.KubeConfigPath ||
		!file.Content.Equal(config.Literal(kubeconfig)) {
		t.Errorf("the user data is:\n%s", packed.document)
	}
}

func TestPackHoldsToAzuresLimit(t *testing.T) {
	withFile := func(content string) Packed {
		packed, _ := pack(t, "files: [{path: /f, content: {file: f}}]", map[string]string{"f": content})
		return packed
	}
	room := maxUserData/4*3 - len(withFile("aa").document) + 2
	if text, err := withFile(strings.Repeat("a", room)).Text(); err != nil || len(text) != 49152 {
		t.Errorf("at the limit: %d bytes, %v", len(text), err)
	}
	over := withFile(strings.Repeat("a", room+1))
	_, err := over.Text()
	configtest.ErrorHas(t, err, "is 65540 bytes as base64, and Azure takes 65536")
	onVM(t, over)

	noise := make([]byte, 50000)
	must.Value(rand.Read(noise))
	_, err = withFile(hex.EncodeToString(noise)).Base64()
	configtest.ErrorHas(t, err, "even when compressed")
}
