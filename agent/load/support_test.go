package load

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
)

const (
	token  = "abcdef.0123456789abcdef"
	header = "apiVersion: azure-node-agent/v1\nkind: NodeConfig\n"
)

// joining is a whole config whose token is the given YAML.
func joining(token string) string {
	return header + "discovery:\n  bootstrapToken:\n    apiServerEndpoint: h:1\n    unsafeSkipCAVerification: true\n" +
		"    token: " + token + "\n"
}

// block is PEM that only has to parse.
func block(kind, content string) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: []byte(content)}))
}

// machine is a node in a folder, and a folder beside it that a reboot empties.
type machine struct {
	Loader
	t     *testing.T
	tmp   string
	boots int
}

func newMachine(t *testing.T) *machine {
	tmp, err := os.MkdirTemp("/tmp", "load")
	if err != nil {
		t.Skipf("this system has no /tmp: %v", err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(tmp) })
	layout := host.LayoutOf(host.Linux)
	view := host.View{Layout: layout, Files: host.Disk{Layout: layout, Root: t.TempDir()}}
	m := &machine{Loader: Loader{Host: view, Log: logrus.New()}, t: t, tmp: tmp}
	m.reboot()
	return m
}

func (m *machine) check(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m *machine) reboot() {
	m.boots++
	m.check(os.RemoveAll(m.tmp))
	m.onNode("/proc/sys/kernel/random/boot_id", fmt.Sprintln(m.boots))
}

func (m *machine) write(path, content string) string {
	m.check(os.MkdirAll(filepath.Dir(path), 0o700))
	m.check(os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (m *machine) onNode(path, content string) string {
	return m.write(m.Host.Files.Locate(path), content)
}

func (m *machine) inTmp(name, content string) string {
	return m.write(filepath.Join(m.tmp, name), content)
}

// piped loads content from standard input, which is then used up.
func (m *machine) piped(content string, below ...string) Loaded {
	m.t.Helper()
	input, err := os.Open(m.write(filepath.Join(m.t.TempDir(), "input"), content))
	m.check(err)
	earlier := os.Stdin
	os.Stdin = input
	m.t.Cleanup(func() { os.Stdin, _ = earlier, input.Close() })
	return m.valid(Request{Configs: append(below, "-")})
}

func (m *machine) valid(request Request) Loaded {
	m.t.Helper()
	loaded, err := m.Load(m.t.Context(), request)
	m.check(err)
	m.check(loaded.Findings.Err())
	return loaded
}

func (m *machine) json(request Request) string {
	data, err := json.Marshal(request)
	m.check(err)
	return string(data)
}

func (m *machine) stored(request Request) (read Request) {
	m.check(json.Unmarshal([]byte(m.json(request)), &read))
	return read
}

// repeat loads the stored form of request, and requires the revision of first and the same request,
// once that too is without what the given one was.
func (m *machine) repeat(first Loaded, request Request, without ...func(Request) Request) Loaded {
	m.t.Helper()
	again := m.valid(m.stored(request))
	if got, want := revisionOf(again), revisionOf(first); got != want {
		m.t.Errorf("the revision became %v, want %v", got, want)
	}
	latest := again.Request
	for _, withhold := range without {
		latest = withhold(latest)
	}
	if got, want := m.json(latest), m.json(request); got != want {
		m.t.Errorf("the request became\n%s\nwant\n%s", got, want)
	}
	return again
}

// holds reports whether text is anywhere in the request.
func (m *machine) holds(request Request, text string) bool {
	all := m.json(request)
	for _, one := range request.Kept {
		all += string(one.Content)
	}
	return strings.Contains(all, text)
}

func (m *machine) resolve(loaded Loaded, value config.Value) (string, error) {
	readFile := func(path string) ([]byte, error) { return loaded.ReadFile(loaded.host, path) }
	content, err := config.Resolver{ReadFile: readFile}.Bytes(m.t.Context(), value)
	return string(content), err
}

func (m *machine) wantValue(loaded Loaded, value config.Value, want string) {
	m.t.Helper()
	if got, err := m.resolve(loaded, value); got != want || err != nil {
		m.t.Errorf("%s is %q, %v; want %q", value, got, err, want)
	}
}

func revisionOf(loaded Loaded) Revision {
	revision, _ := loaded.Revision()
	return revision
}
