package config

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"azure-node-agent/test/must"
)

const (
	header    = "apiVersion: azure-node-agent/v1\nkind: NodeConfig\n"
	testToken = "abcdef.0123456789abcdef"
	testPin   = "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
	// base is the least that a worker needs.
	base = header + `cluster: {apiServer: "https://192.0.2.1:6443", ca: {file: /ca.crt}}
credentials: {clientCert: {file: /client.crt}, clientKey: {env: KEY}}
`
)

// load takes layers named 0.yaml, 1.yaml and so on.
func load(layers ...string) (*NodeConfig, Findings) {
	var sources []Source
	for i, layer := range layers {
		sources = append(sources, Source{Name: fmt.Sprintf("%d.yaml", i), Dir: "/etc/agent", Data: []byte(layer)})
	}
	return Load(sources...)
}

func mustLoad(tb testing.TB, layers ...string) *NodeConfig {
	tb.Helper()
	c, found := load(layers...)
	if err := found.Err(); err != nil {
		tb.Fatalf("Load: %v", err)
	}
	return c
}

func diff(want, got any) string { return cmp.Diff(want, got, cmpopts.IgnoreUnexported(NodeConfig{})) }

func assertEqual(tb testing.TB, want, got any) {
	tb.Helper()
	if d := diff(want, got); d != "" {
		tb.Errorf("(-want +got):\n%s", d)
	}
}

// assertFindings takes the start of each finding, as "severity: file:line: field: message".
func assertFindings(tb testing.TB, found Findings, want ...string) {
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

func assertError(tb testing.TB, err error, want string) {
	tb.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		tb.Errorf("error = %v, want one with %q", err, want)
	}
}

// randomPEM is enough for this package, which does not look inside a block.
func randomPEM(blockType string) string {
	content := make([]byte, 200)
	must.Value(rand.Read(content))
	return string(pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: content}))
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	must.Value(w.Write([]byte(text)))
	must.Do(w.Close())
	return out.String()
}

func writeFile(tb testing.TB, dir, name, content string) string {
	tb.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		tb.Fatal(err)
	}
	return path
}
