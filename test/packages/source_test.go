//go:build linux

// Package packages checks the release files and `make install` with the real packaging tools.
package packages

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"azure-node-agent/test/lab"
)

const (
	firstVersion  = "1.0.0-rc.1"
	secondVersion = "1.0.0+4.gabc1234"
	unit          = "azure-node-agent.service"
)

// scratch outlives single tests, because they share what is built in it.
var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "agent-packages-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	defer lab.Close()
	m.Run()
}

// shell runs a script that stops at its first failure, and returns its stdout.
func shell(dir, script string, args ...string) (string, error) {
	cmd := exec.Command("bash", append([]string{"-euo", "pipefail", "-c", script, "bash"}, args...)...)
	cmd.Dir = dir
	for _, variable := range os.Environ() {
		switch name, _, _ := strings.Cut(variable, "="); {
		case name == "VERSION", name == "COMMIT", name == "SOURCE_DATE_EPOCH", name == "PREFIX", name == "DESTDIR",
			name == "MAKEFLAGS", strings.HasPrefix(name, "GIT_"):
		default:
			cmd.Env = append(cmd.Env, variable)
		}
	}
	cmd.Env = append(cmd.Env, "GIT_CONFIG_GLOBAL=/dev/null",
		"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@lab.invalid",
		"GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@lab.invalid")
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w\n%s%s", script, err, out, exit.Stderr)
	}
	return strings.TrimSpace(string(out)), err
}

func run(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	out, err := shell(dir, script, args...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// snapshot commits the working tree, uncommitted work included, to a repository of its own with firstVersion's tag.
var snapshot = sync.OnceValues(func() (string, error) {
	return shell("../..", `
		git init --quiet --bare "$1"
		export GIT_DIR=$1 GIT_WORK_TREE=.
		git add --all
		git commit --quiet --message snapshot
		git tag "v$2"
		echo "file://$1"`, filepath.Join(scratch, "origin.git"), firstVersion)
})

func originURL(t *testing.T) string {
	t.Helper()
	if testing.Short() {
		t.Skip("builds release files; run without -short")
	}
	lab.RequireTool(t, "git")
	url, err := snapshot()
	if err != nil {
		t.Fatal(err)
	}
	return url
}

// release is a folder of packages that is built when a test first needs it.
type release struct {
	version, folder string
	// script clones $1 to the folder $2, and builds the version $3 in its dist.
	script string
	once   sync.Once
	err    error
}

const cloneAndBuild = `git clone --quiet "$1" "$2"; VERSION=$3 "$2/scripts/package.sh" `

var (
	first  = &release{version: firstVersion, folder: "first", script: cloneAndBuild + `deb rpm zip "$2/dist"`}
	second = &release{version: secondVersion, folder: "second", script: cloneAndBuild + `deb rpm "$2/dist"`}
	// The folder, time, zone and umask differ, the version comes from the tag, and a stray key must stay out.
	firstAgain = &release{version: firstVersion, folder: "another clone", script: `
		umask 077
		git clone --quiet "$1" "$2"
		echo secret >"$2/examples/client.key"
		TZ=Asia/Tokyo "$2/scripts/package.sh" deb rpm zip "$2/dist"`}
)

// file returns the path of the release's deb, rpm or zip.
func (r *release) file(t *testing.T, format string) string {
	t.Helper()
	url := originURL(t)
	r.once.Do(func() {
		_, r.err = shell(scratch, r.script, url, r.folder, r.version)
	})
	if r.err != nil {
		t.Fatal(r.err)
	}
	return run(t, filepath.Join(scratch, r.folder), `ls "$PWD"/dist/*."$1"`, format)
}

func wantContains(t *testing.T, what, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%s lacks %q:\n%s", what, want, got)
		}
	}
}
