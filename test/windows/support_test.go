//go:build linux

// Package windows runs agent.exe, and the unit tests of Windows-only code, under Wine.
package windows

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"azure-node-agent/agent/report"
	"azure-node-agent/test/lab"
	"azure-node-agent/test/standin"
)

const (
	agentExe   = `C:\Program Files\azure-node-agent\agent.exe`
	dataDir    = `C:\ProgramData\azure-node-agent`
	customData = `C:\AzureData\CustomData.bin`
	imdsFile   = `C:\AzureData\imds.json`
)

func TestMain(m *testing.M) {
	defer lab.Close()
	m.Run()
}

// goForWindows runs the go command.
func goForWindows(t *testing.T, args ...string) {
	t.Helper()
	command := exec.Command("go", args...)
	command.Env = append(os.Environ(), "GOOS=windows", "GOARCH=amd64", "CGO_ENABLED=0")
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("go %q: %v\n%s", args, err, output)
	}
}

// node is a Windows image with the agent, and stand-ins for kubelet and containerd.
type node struct{ *lab.Windows }

func newNode(t *testing.T) node { return newNodeOf(t, lab.NewAuthority(t)) }

func newNodeOf(t *testing.T, authority lab.Authority) node {
	n, built := node{lab.NewWindows(t)}, t.TempDir()
	goForWindows(t, "build", "-ldflags=-s -w", "-o", built, "azure-node-agent/cmd/agent", "./standin")
	for path, program := range map[string]string{
		agentExe:           "agent",
		`C:\k\kubelet.exe`: "standin", `C:\tools\containerd.exe`: "standin", `C:\tools\nssm.exe`: "standin",
	} {
		content, err := os.ReadFile(built + "/" + program + ".exe")
		if err != nil {
			t.Fatal(err)
		}
		n.WriteFile(t, path, string(content))
	}
	n.SetMachineID(t, strings.Repeat("1", 32))
	n.Run(t, "sc", "create", "containerd", "binPath=", `C:\tools\containerd.exe`)

	client := authority.NodeCertificate(t, "win1")
	vm := standin.NewVM("win1", "10.240.0.4")
	for name, content := range map[string]string{
		"ca.crt": authority.CA, "client.crt": client.Cert, "client.key": client.Key, "imds.json": string(vm.Document()),
	} {
		n.WriteFile(t, `C:\AzureData\`+name, content)
	}
	return n
}

// configure saves the config as PowerShell does: UTF-16, with CRLF. Nothing listens at the API server's address.
func (n node) configure(t *testing.T, flags map[string]string, more ...string) {
	t.Helper()
	encoded, err := json.Marshal(flags)
	if err != nil {
		t.Fatal(err)
	}
	lines := append([]string{
		"\ufeffapiVersion: azure-node-agent/v1", "kind: NodeConfig", "role: worker",
		"cluster: {apiServer: 'https://127.0.0.1:6443', ca: {file: ca.crt}, dnsIP: 10.0.0.10}",
		"credentials: {clientCert: {file: client.crt}, clientKey: {file: client.key}}",
		"cloudProvider: {config: {tenantId: 11111111-1111-1111-1111-111111111111, " +
			"aadClientId: 33333333-3333-3333-3333-333333333333, aadClientSecret: " + clientSecret + "}}",
		fmt.Sprintf("kubelet: {waitFor: healthy, flags: %s}", encoded),
	}, more...)
	var saved []byte
	for _, unit := range utf16.Encode([]rune(strings.Join(lines, "\r\n") + "\r\n")) {
		saved = append(saved, byte(unit), byte(unit>>8))
	}
	n.WriteFile(t, customData, string(saved))
}

const clientSecret = "a-client-secret-for-wine"

// report runs a command of the agent's, which must exit with the code.
func (n node) report(t *testing.T, code int, args ...string) (run report.Run) {
	t.Helper()
	result := n.Exec(t, append([]string{agentExe, "--output", "json"}, args...)...)
	if err := json.Unmarshal([]byte(result.Stdout), &run); err != nil || result.ExitCode != code {
		t.Fatalf("agent %q: %v, %v", args, err, result)
	}
	return run
}

func (n node) provision(t *testing.T, code int, args ...string) report.Run {
	t.Helper()
	return n.report(t, code, append([]string{"run", "--config", customData, "--imds-file", imdsFile}, args...)...)
}

// read returns "" for a file that is missing.
func (n node) read(path string) string {
	content, _ := os.ReadFile(n.Path(path))
	return string(content)
}

// starts returns the argv of each start of a stand-in service.
func (n node) starts(service string) (all [][]string) {
	for decoder := json.NewDecoder(strings.NewReader(n.read(`C:\` + service + ".starts"))); ; {
		var argv []string
		if decoder.Decode(&argv) != nil {
			return all
		}
		all = append(all, argv)
	}
}

// serviceKey returns the registry's record of a service, or "" if there is none.
func (n node) serviceKey(t *testing.T, service string) string {
	t.Helper()
	if result := n.Exec(t, "reg", "query", `HKLM\SYSTEM\CurrentControlSet\Services\`+service); result.ExitCode == 0 {
		return strings.Join(strings.Fields(result.Stdout), " ")
	}
	return ""
}

func (n node) awaitText(t *testing.T, path, text string) {
	t.Helper()
	lab.Eventually(t, path+" to hold "+text, func() error {
		if content := n.read(path); !strings.Contains(content, text) {
			return fmt.Errorf("it holds %q", content)
		}
		return nil
	})
}

// awaitState waits until sc.exe says all that of the service.
func (n node) awaitState(t *testing.T, service string, parts ...string) {
	t.Helper()
	lab.Eventually(t, fmt.Sprint(service, parts), func() error {
		state := strings.Join(strings.Fields(n.Exec(t, "sc", "query", service).Stdout), " ")
		if slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(state, part) }) {
			return errors.New(state)
		}
		return nil
	})
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in %s", part, text)
		}
	}
}

// unpack returns the text of a .tar.gz, headers and all.
func (n node) unpack(t *testing.T, path string) string {
	t.Helper()
	archive, err := gzip.NewReader(strings.NewReader(n.read(path)))
	if err != nil {
		t.Fatal(err)
	}
	content, err := io.ReadAll(archive)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}
