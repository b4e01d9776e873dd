//go:build linux

// Package scenarios runs the real binary on the scripts in testdata. They need no root, and must
// always pass --root or --dry-run.
//
// Each script starts with fresh files in its folder: ca.crt, ca.key, client.crt and client.key (for
// the node vm1), imds.json (VM1 at 10.240.0.4), and base.yaml, a worker's whole config for kubelet
// 1.34.3. A script's own file of the same name wins. $EXAMPLES is the examples folder.
//
// Beside testscript's commands, with `exec agent ...`:
//
//	exits CODE agent ARGS...   run the agent, and expect that exit code
//	provision ARGS...          agent run --verbose --root node --imds-file imds.json --config base.yaml ARGS...
//	perm MODE PATH...          each path has that octal mode
//	snapshot DIR FILE          list DIR's paths, modes, contents and times into FILE, but for the report
//	[!] holds DIR TEXT         some file under DIR contains TEXT
//	windowstree DIR FILE       list a rendered Windows node's files, modes and text into FILE
//	keys PREFIX NODE           write PREFIXca.crt, PREFIXca.key, PREFIXclient.crt and PREFIXclient.key
//
// `go test ./test/scenarios -update` rewrites the files that `cmp` compares with.
package scenarios

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/must"
	"azure-node-agent/test/standin"
)

var update = flag.Bool("update", false, "rewrite the expected files in the scripts")

const baseConfig = `apiVersion: azure-node-agent/v1
kind: NodeConfig
cluster:
  apiServer: https://192.0.2.1:6443
  ca: {file: ca.crt}
credentials:
  clientCert: {file: client.crt}
  clientKey: {file: client.key}
kubelet:
  version: 1.34.3
`

func TestScenarios(t *testing.T) {
	bin, examples := buildAgent(t), lab.RepoPath(t, "examples")
	testscript.Run(t, testscript.Params{
		Dir:           "testdata",
		UpdateScripts: *update,
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", filepath.Dir(bin)+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("EXAMPLES", examples)
			files := keyFiles(t, "", "vm1")
			files["base.yaml"], files["imds.json"] = baseConfig, string(standin.NewVM("VM1", "10.240.0.4").Document())
			return writeMissing(env.WorkDir, files)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "provision": provision, "perm": perm, "snapshot": snapshot, "holds": holds,
			"windowstree": windowsTree,
			"keys": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(writeMissing(ts.MkAbs("."), keyFiles(t, args[0], args[1])))
			},
		},
	})
}

var binDir string

func TestMain(m *testing.M) {
	binDir = must.Value(os.MkdirTemp("", "scenarios"))
	defer func() { _ = os.RemoveAll(binDir) }()
	m.Run()
}

var build = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "build", "-ldflags=-s -w", "-o", binDir, "azure-node-agent/cmd/agent").CombinedOutput()
})

func buildAgent(t *testing.T) string {
	t.Helper()
	if output, err := build(); err != nil {
		t.Fatalf("go build: %v\n%s", err, output)
	}
	return filepath.Join(binDir, "agent")
}

func keyFiles(t *testing.T, prefix, node string) map[string]string {
	t.Helper()
	authority := lab.NewAuthority(t)
	client := authority.NodeCertificate(t, node)
	return map[string]string{
		prefix + "ca.crt": authority.CA, prefix + "ca.key": authority.CAKey,
		prefix + "client.crt": client.Cert, prefix + "client.key": client.Key,
	}
}

func writeMissing(dir string, files map[string]string) (err error) {
	for name, content := range files {
		if _, missing := os.Stat(filepath.Join(dir, name)); missing != nil {
			err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		}
	}
	return err
}

func exits(ts *testscript.TestScript, _ bool, args []string) {
	code, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

func provision(ts *testscript.TestScript, wantFailure bool, args []string) {
	always := strings.Fields("run --verbose --root node --imds-file imds.json --config base.yaml")
	err := ts.Exec("agent", append(always, args...)...)
	if (err != nil) != wantFailure {
		ts.Fatalf("the run ended with %v", err)
	}
}

func perm(ts *testscript.TestScript, _ bool, args []string) {
	for _, path := range args[1:] {
		info, err := os.Stat(ts.MkAbs(path))
		ts.Check(err)
		if got := fmt.Sprintf("%04o", info.Mode().Perm()); got != args[0] {
			ts.Fatalf("%s has mode %s, want %s", path, got, args[0])
		}
	}
}

func eachFile(ts *testscript.TestScript, dir string, visit func(path string, info fs.FileInfo, content []byte)) {
	ts.Check(filepath.Walk(ts.MkAbs(dir), func(path string, info fs.FileInfo, err error) error {
		var content []byte
		if err == nil && info.Mode().IsRegular() {
			content, err = os.ReadFile(path)
		}
		if err == nil {
			visit(strings.TrimPrefix(path, ts.MkAbs(dir)), info, content)
		}
		return err
	}))
}

func snapshot(ts *testscript.TestScript, _ bool, args []string) {
	var listing bytes.Buffer
	eachFile(ts, args[0], func(path string, info fs.FileInfo, content []byte) {
		if info.IsDir() {
			fmt.Fprintln(&listing, path, info.Mode())
		} else if path != "/var/lib/azure-node-agent/report.json" {
			fmt.Fprintf(&listing, "%s %s %x %d\n", path, info.Mode(), sha256.Sum256(content), info.ModTime().UnixNano())
		}
	})
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), listing.Bytes(), 0o600))
}

func holds(ts *testscript.TestScript, wantNone bool, args []string) {
	var holders []string
	eachFile(ts, args[0], func(path string, _ fs.FileInfo, content []byte) {
		if bytes.Contains(content, []byte(args[1])) {
			holders = append(holders, path)
		}
	})
	if wantNone != (len(holders) == 0) {
		ts.Fatalf("%q is in these files: %q", args[1], holders)
	}
}
