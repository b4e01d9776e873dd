// Package configtest holds the configs and assertions that the tests of the config packages share.
package configtest

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/pem"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/decode"
	"azure-node-agent/test/must"
)

const (
	Header = "apiVersion: azure-node-agent/v1\nkind: NodeConfig\n"
	Token  = "abcdef.0123456789abcdef"
	Pin    = "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
	// Base is the least that a worker needs.
	Base = Header + `cluster: {apiServer: "https://192.0.2.1:6443", ca: {file: /ca.crt}}
credentials: {clientCert: {file: /client.crt}, clientKey: {env: KEY}}
`
)

// Load takes layers named 0.yaml, 1.yaml and so on.
func Load(layers ...string) (*config.NodeConfig, config.Findings) {
	var sources []decode.Source
	for i, layer := range layers {
		sources = append(sources, decode.Source{Name: fmt.Sprintf("%d.yaml", i), Dir: "/etc/agent", Data: []byte(layer)})
	}
	return decode.Load(sources...)
}

func MustLoad(tb testing.TB, layers ...string) *config.NodeConfig {
	tb.Helper()
	c, found := Load(layers...)
	if err := found.Err(); err != nil {
		tb.Fatalf("Load: %v", err)
	}
	return c
}

func Diff(want, got any) string {
	return cmp.Diff(want, got, cmpopts.IgnoreUnexported(config.NodeConfig{}))
}

func Equal(tb testing.TB, want, got any) {
	tb.Helper()
	if d := Diff(want, got); d != "" {
		tb.Errorf("(-want +got):\n%s", d)
	}
}

// Findings takes the start of each finding, as "severity: file:line: field: message".
func Findings(tb testing.TB, found config.Findings, want ...string) {
	tb.Helper()
	var got []string
	for i, f := range found {
		line := string(f.Severity) + ": " + f.String()
		if i < len(want) && strings.HasPrefix(line, want[i]) {
			line = want[i]
		}
		got = append(got, line)
	}
	if d := cmp.Diff(want, got, cmpopts.EquateEmpty()); d != "" {
		tb.Errorf("findings (-want +got):\n%s\n%q", d, got)
	}
}

func ErrorHas(tb testing.TB, err error, want string) {
	tb.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		tb.Errorf("error = %v, want one with %q", err, want)
	}
}

// RandomPEM is enough for this package, which does not look inside a block.
func RandomPEM(blockType string) string {
	content := make([]byte, 200)
	must.Value(rand.Read(content))
	return string(pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: content}))
}

func Gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	must.Value(w.Write([]byte(text)))
	must.Do(w.Close())
	return out.String()
}

func WriteFile(tb testing.TB, dir, name, content string) string {
	tb.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		tb.Fatal(err)
	}
	return path
}

// Full sets a field of each kind.
const Full = Header + `node:
  name: Node-1
  ips: [10.0.0.4, "fd00::4"]
  labels: {agentpool: pool1, example.com/tier: "0123", gpu: "true", place: Zürich}
  taints: ["dedicated=batch:NoSchedule"]
cluster:
  apiServer: https://192.0.2.1:6443
  ca: {file: ca.crt}
credentials:
  clientCert: {file: /certs/client.crt}
  clientKey: {keyVault: "https://example.vault.azure.net/secrets/kubelet-key"}
kubelet:
  version: "1.30"
  flags: {"--max-pods": "30", "--cloud-config": ""}
  config:
    maxPods: 30
    systemReserved: {cpu: "1"}
    syncFrequency: 1m
    memoryThrottlingFactor: 0.8
  waitTimeout: 90s
cloudProvider:
  config:
    tenantId: "0123"
    aadClientSecret: {env: CLIENT_SECRET}
    useInstanceMetadata: true
    cloudProviderBackoffRetries: 6
    cloudProviderRatelimitQPSWrite: 1.5
    tagsMap: {env: prod}
imds: {disabled: true}
`

func InDir(name string) string { return must.Value(decode.Source{Dir: "/etc/agent"}.Abs(name)) }

func UTF16(order unicode.Endianness, text string) string {
	return must.Value(unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text))
}

// TokenDiscovery is a discovery section that is valid in a NodeConfig and in a JoinConfiguration.
const TokenDiscovery = `discovery:
  bootstrapToken:
    apiServerEndpoint: 192.0.2.1:6443
    token: ` + Token + `
    caCertHashes: [` + Pin + `]
`

// CheckLoad holds for any input: findings are placed and on one line, and what is valid stays so.
func CheckLoad(t *testing.T, sources ...decode.Source) {
	t.Helper()
	c, found := decode.Load(sources...)
	for _, f := range found {
		if f.File == "" || f.Message == "" || strings.Contains(f.String(), "\n") {
			t.Errorf("malformed finding %q", f)
		}
	}
	must.Value(c.View().JSON())
	must.Value(c.View().YAML())
	if found.Err() != nil {
		return
	}
	revealed := c.Revealed(nil)
	for _, saved := range [][]byte{must.Value(revealed.YAML()), must.Value(revealed.JSON())} {
		again := MustLoad(t, string(saved)).Revealed(nil)
		Equal(t, string(must.Value(revealed.JSON())), string(must.Value(again.JSON())))
	}
}

func Outcome(c *config.NodeConfig, found config.Findings) string {
	return fmt.Sprintln(string(must.Value(c.Revealed(nil).JSON())), found.Err())
}

func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		must.Do(flag.Set("rapid.seed", "1"))
	}
	rapid.Check(t, property)
}

var AnyText = rapid.OneOf(
	rapid.String(),
	rapid.StringOfN(rapid.RuneFrom([]rune(" \t\r\n\"'\\#:-{}[]&*!|>%@`,?<=~0x1e.\u0085\u2028\ufeff")), 0, 8, -1),
	rapid.SampledFrom([]string{"null", "Null", "~", "yes", "y", "0123", "1e3", "0x1f", "1:30", "2020-01-01", "<<", "---",
		"a\n", "a\n\n", " a\nb\n", "a:"}),
)
