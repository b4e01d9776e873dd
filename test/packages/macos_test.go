//go:build linux

package packages

import (
	"flag"
	"testing"

	"azure-node-agent/test/lab"
)

var macOS = flag.Bool("macos", false, "also build the macOS zip, which compiles every dependency once more")

func TestMacOSZipIsComplete(t *testing.T) {
	if !*macOS {
		t.Skip("compiles everything for macOS; run with -macos")
	}
	lab.InstallTool(t, "unzip", "unzip")
	dir := t.TempDir()
	run(t, dir, `VERSION=1.2.3 GOARCH=arm64 "$1" macos .; unzip -q azure-node-agent_1.2.3_darwin_arm64.zip -d unpacked`,
		lab.RepoPath(t, "scripts/package.sh"))
	const want = "644 LICENSE\n755 agent\n644 config.schema.json\n644 third-party-notices.txt"
	if got := run(t, dir, `cd unpacked; LC_ALL=C; stat --format '%a %n' *`); got != want {
		t.Errorf("the zip holds:\n%s\nwant:\n%s", got, want)
	}
	wantContains(t, "the build settings", run(t, dir, `go version -m unpacked/agent`), "GOOS=darwin", "GOARCH=arm64")
}
