//go:build linux

package packages

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"azure-node-agent/test/lab"
)

func TestWindowsZipIsCompleteAndReproducible(t *testing.T) {
	t.Parallel()
	zip, dir := first.file(t, "zip"), t.TempDir()
	lab.InstallTool(t, "unzip", "unzip")
	if want := "azure-node-agent_" + firstVersion + "_windows_amd64.zip"; filepath.Base(zip) != want {
		t.Errorf("the zip is %s, want %s", zip, want)
	}
	run(t, dir, `cmp "$1" "$2"; unzip -q "$1" -d unpacked`, zip, firstAgain.file(t, "zip"))
	const want = "LICENSE, agent.exe, config.schema.json, install.ps1, third-party-notices.txt"
	if got := run(t, dir, `LC_ALL=C ls -m unpacked`); got != want {
		t.Errorf("the zip holds %s, want %s", got, want)
	}
	wantContains(t, "the build settings", run(t, dir, `go version -m unpacked/agent.exe`), "GOOS=windows", "GOARCH=amd64")
}

func TestWindowsInstallScript(t *testing.T) {
	t.Parallel()
	pwsh, dir := lab.CondaProgram(t, "pwsh", "powershell"), t.TempDir()
	got := run(t, dir, `
		mkdir zip
		cp "$2" zip/
		for file in agent.exe config.schema.json LICENSE third-party-notices.txt; do echo first >"zip/$file"; done
		export HOME=$PWD POWERSHELL_TELEMETRY_OPTOUT=1 POWERSHELL_UPDATECHECK=Off DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1
		export DOTNET_ROOT=${DOTNET_ROOT:-${1%/bin/*}/lib/dotnet}
		PATH=${1%/*}:$PATH "$1" -NoProfile -NonInteractive -File "$3" "$PWD/zip" "$PWD"`,
		pwsh, lab.RepoPath(t, "packaging/windows/install.ps1"), lab.RepoPath(t, "test/packages/testdata/install-test.ps1"))
	const (
		restrict = "restrict /data\n"
		command  = `"/program [1]/agent.exe" daemon` + "\n"
		recovery = "sc failure azure-node-agent reset= 86400 actions= restart/5000\nsc failureflag azure-node-agent 1\n"
		done     = "installed /program [1]/agent.exe\n"
		again    = restrict + "change " + command + recovery
	)
	want := "== first\n" + restrict + "create azure-node-agent Automatic " + command + recovery + done +
		"== again, running\n" + again + done +
		"== upgrade, running\n" + again + "restart azure-node-agent\n" + done +
		"== again, the old program still in use\n" + again + done +
		"== upgrade, stopped\n" + again + done +
		"== a config of another user\n" + restrict +
		`refused: /data/config.yaml belongs to another user. ` +
		`Remove it, or check it and run: takeown /A /F "/data/config.yaml"` + "\n" +
		"== installed\nagent.exe config.schema.json LICENSE third-party-notices.txt\nthird"
	if diff := cmp.Diff(want, strings.ReplaceAll(got, dir, "")); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}
