package system

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/secret"
	"azure-node-agent/metadata"
	"azure-node-agent/steps/facts"
	"azure-node-agent/test/must"
)

const (
	configHeader = "apiVersion: azure-node-agent/v1\nkind: NodeConfig\n"
	inlineToken  = "discovery: {bootstrapToken: {token: abcdef.0123456789abcdef}}"
	vaultToken   = "discovery: {bootstrapToken: {token: {keyVault: 'https://v.vault.azure.net/secrets/t'}}}"
)

func isolationSteps(t *testing.T, system host.OS, layer, userData string, files map[string]string) *Steps {
	root, layout := t.TempDir(), host.LayoutOf(system)
	for path, content := range files {
		must.Do(os.MkdirAll(filepath.Join(root, filepath.Dir(path)), 0o755))
		must.Do(os.WriteFile(filepath.Join(root, path), []byte(content), 0o644))
	}
	cfg, _ := decode.Load(decode.Source{Name: "config", Data: []byte(configHeader + layer)})
	run := facts.New(facts.Options{
		Config: cfg, Instance: &metadata.Instance{UserData: []byte(userData)},
		Host: host.Host{Layout: layout, Files: host.Disk{Layout: layout, Root: root}}.View(),
	})
	return &Steps{Given: run.Given, Facts: run}
}

func gzipped(text string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	must.Value(writer.Write([]byte(text)))
	must.Do(writer.Close())
	return packed.String()
}

func TestIMDSIsBlockedIfItLeadsToASecret(t *testing.T) {
	const script = "#!/bin/sh\nkubeadm join 192.0.2.1:6443 --token abcdef.0123456789abcdef\n"
	for _, c := range []struct {
		layer, userData string
		blocked         bool
		why             string
	}{
		{inlineToken, "", false, "no secret"},
		{"", configHeader + "node: {labels: {a: b}}", false, "no secret"},
		{"", "#!/bin/sh\necho hello", false, "no secret"},
		{"", configHeader + "cloudProvider: {config: {aadClientSecret: msi}}", false, "no secret"},
		{vaultToken, "", true, "discovery.bootstrapToken.token from Key Vault"},
		{"files: [{path: /a, secret: {keyVault: 'https://v.vault.azure.net/secrets/a'}}]", "", true, "files[0].secret"},
		{"discovery: {managedIdentity: {audience: 'api://cluster'}}", "", true, "can join"},
		{"", configHeader + inlineToken, true, "user data holds discovery.bootstrapToken.token"},
		{"", gzipped("cloudProvider: {config: {aadClientSecret: hunter2hunter2}}"), true, "aadClientSecret"},
		{"", script, true, "a bootstrap token"},
		{"", gzipped(script), true, "a bootstrap token"},
		{"", "#!/bin/sh\nT=abcdef.0123456789abcdef\n", true, "a bootstrap token"},
		{"", writesFile(script), true, "a bootstrap token"},
		{"", writesFile(gzipped(script)), true, "a bootstrap token"},
		{"", writesFile("there is nothing of note in this file"), false, "no secret"},
		{"", "#cloud-config\nssh_keys: {rsa_private: '-----BEGIN RSA PRIVATE KEY-----'}", true, "a private key"},
		{"network: {imds: block}", "", true, "network.imds is block"},
		{"network: {imds: allow}\n" + vaultToken, script, false, "network.imds is allow"},
	} {
		plan := must.Value(isolationSteps(t, host.Linux, c.layer, c.userData, nil).planPodIsolation(t.Context()))
		closed := plan.Resources[len(plan.Resources)-1].(resource.Firewall).Closed
		if slices.Contains(closed, imdsPort) != c.blocked || !strings.Contains(plan.Reason, c.why) {
			t.Errorf("%+v closes %v: %s", c, closed, plan.Reason)
		}
	}
}

func TestTheCheckNamesWhatGoesRoundTheFirewall(t *testing.T) {
	const allow = "network: {wireServer: allow, imds: allow}"
	for _, c := range []struct {
		system                     host.OS
		layer, path, content, want string
	}{
		{host.Linux, "", "/etc/motd", "", "<nil>"},
		{host.Linux, vaultToken, ciliumSettings, `{"EnableHostLegacyRouting": false}`, "server and IMDS, since Cilium's"},
		{host.Linux, "", ciliumSettings, `{"EnableHostLegacyRouting": true}`, "<nil>"},
		{host.Linux, "", ciliumSettings, `{}`, "cannot be checked"},
		{host.Linux, "network: {plugin: cilium}", "/etc/motd", "", "cannot be checked"},
		{host.Linux, allow, ciliumSettings, `{"EnableHostLegacyRouting": false}`, "does not apply"},
		{host.Linux, "", calicoBPFDevice, "", "the wire server, since Calico's"},
		{host.Linux, "", "/sys/class/net/azure0/bridge", "", "what Azure CNI bridges"},
		{host.Linux, "imds: {endpoint: 'http://imds.invalid'}\n" + vaultToken, "/etc/motd", "", "may reach imds.endpoint"},
		{host.Linux, "imds: {endpoint: 'http://[::1]:8169'}\n" + vaultToken, "/etc/motd", "", "<nil>"},
		{host.Windows, vaultToken, "/etc/motd", "", "and IMDS, since the agent has no firewall on Windows"},
		{host.Windows, allow, "/etc/motd", "", "does not apply"},
	} {
		files := map[string]string{host.FirewallFile: "192.0.2.1:80", host.FirewallDropIn: "", c.path: c.content}
		err := isolationSteps(t, c.system, c.layer, "", files).checkIsolation(t.Context())
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%+v: %v", c, err)
		}
	}
	err := isolationSteps(t, host.Linux, "", "", nil).checkIsolation(t.Context())
	if !strings.Contains(fmt.Sprint(err), "after a reboot") || errors.Is(err, resource.ErrUnchecked) {
		t.Errorf("without the files: %v", err)
	}
}

func writesFile(content string) string {
	return "#cloud-config\nwrite_files:\n- content: " +
		base64.StdEncoding.EncodeToString([]byte(content)) + "\n  path: /f\n"
}

func FuzzSecretInUserData(f *testing.F) {
	f.Add([]byte(configHeader + inlineToken))
	f.Add([]byte("#!/bin/sh\nTOKEN=abcdef.0123456789abcdef"))
	f.Fuzz(func(t *testing.T, userData []byte) {
		if named := secretIn(userData); secret.ShapeIn([]byte(named)) != "" {
			t.Errorf("%q quotes the secret", named)
		}
	})
}
