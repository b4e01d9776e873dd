package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/load"
)

func TestJoinFlags(t *testing.T) {
	const (
		a, b    = "aaaaaa.0123456789abcdef", "bbbbbb.0123456789abcdef"
		skip    = " --discovery-token-unsafe-skip-ca-verification"
		byToken = `discovery: {bootstrapToken: {apiServerEndpoint: "h:1", unsafeSkipCAVerification: true, token: ` + a + "}}"
	)
	pin := " --discovery-token-ca-cert-hash sha256:" + strings.Repeat("0", 64)
	for _, c := range []struct{ below, line, want string }{
		{"", "h:1 --token " + a + pin + pin, "h:1 2 pins, discovery aaaaaa, TLS "},
		{"", "h:1 --token " + a + " --discovery-token " + b + skip, "h:1 0 pins, discovery bbbbbb, TLS aaaaaa"},
		{"", "h:1 --token " + a + " --tls-bootstrap-token " + b + skip, "h:1 0 pins, discovery aaaaaa, TLS bbbbbb"},
		{"", "--discovery-file file:///c.yaml --token " + a, "/c.yaml, TLS aaaaaa"},
		{"", "--discovery-file /c.yaml --token " + a + pin + skip, "/c.yaml, TLS aaaaaa"},
		{byToken, "h:2 --token " + b, "h:2 0 pins, discovery aaaaaa, TLS bbbbbb"},
		{byToken, "--discovery-token " + b, "h:1 0 pins, discovery bbbbbb, TLS "},
		{strings.Replace(byToken, a, "null", 1), "--token " + b, "h:1 0 pins, discovery bbbbbb, TLS "},
		{"discovery: {file: {kubeConfigPath: /c.yaml}, tlsBootstrapToken: " + a + "}", "--token " + b, "/c.yaml, TLS aaaaaa"},

		{byToken, skip + "=false", "caCertHashes: is required"},
		{"", "h:1 --token " + a, "caCertHashes: is required"},
		{"", "h:1 --token nonsense" + pin, "--token: discovery.bootstrapToken.token: is not a bootstrap token"},
		{"", "--token " + a + pin, "apiServerEndpoint: is required"},
		{"", "--token " + a, "needs bootstrapToken or file"},
		{"", "h:1 --discovery-file /c.yaml --token " + a + pin, "has both"},
		{"", "h:1 " + a, "there are 2 arguments"},
	} {
		got := joinedConfig(t, c.below, c.line)
		isError := !strings.Contains(c.want, "TLS")
		if got != c.want && (!isError || !strings.Contains(got, c.want)) || strings.Contains(got, a) {
			t.Errorf("%s over %q gives %q, want %q", c.line, c.below, got, c.want)
		}
	}
}

// joinedConfig sums up the discovery section, or returns the error.
func joinedConfig(t *testing.T, below, line string) string {
	t.Helper()
	flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
	join := addJoinFlags(flags)
	if err := flags.Parse(strings.Fields(line)); err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "below.yaml")
	const header = "apiVersion: " + config.APIVersion + "\nkind: NodeConfig\n"
	if err := os.WriteFile(file, []byte(header+below), 0o600); err != nil {
		t.Fatal(err)
	}
	layout := host.Local()
	loader := load.Loader{Host: host.Host{Layout: layout, Files: host.Disk{Layout: layout}}.View()}
	loaded, err := loader.Load(t.Context(), load.Request{Configs: []string{file}, Join: join.value()})
	if err = cmp.Or(err, loaded.Findings.Err()); err != nil {
		return err.Error()
	}
	cfg := loaded.Config
	id := func(token config.Value) string {
		text, _ := config.Resolver{}.Bytes(t.Context(), token)
		id, _, _ := strings.Cut(string(text), ".")
		return id
	}
	tls := ", TLS " + id(cfg.Discovery.TLSBootstrapToken)
	if byToken := cfg.Discovery.BootstrapToken; byToken != nil {
		return fmt.Sprintf("%s %d pins, discovery %s%s",
			byToken.APIServerEndpoint, len(byToken.CACertHashes), id(byToken.Token), tls)
	}
	return cfg.Discovery.File.KubeConfigPath + tls
}
