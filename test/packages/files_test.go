//go:build linux

package packages

import (
	"path/filepath"
	"strings"
	"testing"

	"azure-node-agent/test/lab"
)

// installedFiles is what every way of installing puts under its prefix.
func installedFiles(prefix string) []string {
	files := []string{
		"bin/agent",
		"share/azure-node-agent/config.schema.json",
		"share/bash-completion/completions/agent",
		"share/doc/azure-node-agent/examples/worker.yaml",
		"share/doc/azure-node-agent/third-party-notices.txt",
		"share/fish/vendor_completions.d/agent.fish",
		"share/man/man1/agent.1.gz",
		"share/man/man1/agent-config-schema.1.gz",
		"lib/systemd/system/" + unit,
	}
	for i, file := range files {
		files[i] = prefix + "/" + file
	}
	return files
}

func TestDebIsCompleteAndPassesLintian(t *testing.T) {
	t.Parallel()
	lab.InstallTool(t, "lintian", "lintian")
	deb := first.file(t, "deb")
	wantContains(t, "the deb", run(t, "", `dpkg-deb --contents "$1"`, deb),
		append(installedFiles("/usr"), "/usr/share/zsh/vendor-completions/_agent")...)
	run(t, "", `lintian --fail-on error "$1"`, deb)
}

func TestRPMIsCompleteAndPassesRpmlint(t *testing.T) {
	t.Parallel()
	lab.InstallTool(t, "rpmlint", "rpmlint", "rpm")
	rpm := first.file(t, "rpm")
	wantContains(t, "the rpm", run(t, "", `rpm --query --list --package "$1"`, rpm),
		append(installedFiles("/usr"), "/usr/share/zsh/site-functions/_agent")...)
	// nfpm stores absolute paths, which rpmlint's cpio would unpack over this machine's own /usr.
	// rpmlint would then miss the files, and fail with no-binary.
	report := run(t, t.TempDir(), `
		printf '#!/bin/sh\nexec %s --no-absolute-filenames "$@"\n' "$(command -v cpio)" >cpio
		chmod +x cpio
		PATH=$PWD:$PATH rpmlint --config "$1" "$2"`, lab.RepoPath(t, "packaging/rpm/rpmlint.toml"), rpm)
	wantContains(t, "rpmlint's report", report, "1 packages", " 0 errors")
}

func TestAnotherCloneBuildsTheSameBytes(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"deb", "rpm"} {
		run(t, "", `cmp "$1" "$2"`, first.file(t, format), firstAgain.file(t, format))
	}
}

func TestMakeInstallFromAFreshClone(t *testing.T) {
	t.Parallel()
	lab.RequireTool(t, "make")
	dir := t.TempDir()
	said := run(t, dir, `
		git clone --quiet "$1" clone
		make -C clone install PREFIX=/opt/agent DESTDIR="$PWD/staging area"
		rm -rf clone`, originURL(t))

	root := filepath.Join(dir, "staging area")
	wantContains(t, "the installation", run(t, root, `find . -type f -size +0`), installedFiles("/opt/agent")...)
	wantContains(t, "agent version", run(t, root, `opt/agent/bin/agent version`), firstVersion)
	if modules := run(t, root, `go version -m opt/agent/bin/agent`); strings.Contains(modules, "md2man") {
		t.Errorf("the manual's renderer is linked into the binary:\n%s", modules)
	} else {
		wantContains(t, "the build settings", modules, "CGO_ENABLED=0", "-trimpath=true")
	}
	unlicensed := run(t, root, `go version -m opt/agent/bin/agent | awk '$1 == "dep" { print $2 }' |
		while read -r module; do
		grep --quiet --fixed-strings "==== $module:" opt/agent/share/doc/*/third-party-notices.txt || echo "$module"
	done`)
	if unlicensed != "" {
		t.Errorf("no licence is shipped for:\n%s", unlicensed)
	}
	wantContains(t, "the unit", run(t, root, `cat "opt/agent/lib/systemd/system/$1"`, unit),
		"ExecStart=/opt/agent/bin/agent ")

	t.Run("the daemon starts at boot with a read-only /usr", func(t *testing.T) {
		node := lab.NewNetwork(t).NewNode(t, lab.NodeOptions{ReadOnlyUsr: true})
		run(t, root, `tar --create --file ../opt.tar opt`)
		node.CopyFile(t, filepath.Join(dir, "opt.tar"), "/root/opt.tar")
		_, enable, _ := strings.Cut(said, "enable the daemon with: ")
		enable, _, _ = strings.Cut(enable, "\n")
		node.Shell(t, "tar --extract --file /root/opt.tar --directory /; "+enable)
		node.Boot(t)
		wantContains(t, "the daemon's program", node.Run(t, "readlink", "/proc/"+node.MainPID(t, unit)+"/exe"),
			"/opt/agent/bin/agent")
	})
}

func TestVersion(t *testing.T) {
	t.Parallel()
	lab.RequireTool(t, "git")
	const commit = "git commit --quiet --allow-empty --message change"
	const repository = "git init --quiet; " + commit + "; "
	for _, test := range []struct{ name, setup, want string }{
		{"no repository", ":", "0.0.0"},
		{"unpacked inside another repository", repository + "git tag v9.9.9; mkdir sub; cd sub", "0.0.0"},
		{"no tag", repository + commit, "0.0.0+2.gCOMMIT"},
		{"on a tag", repository + "git tag v1.2.3", "1.2.3"},
		{"after a tag", repository + "git tag v1.2.3; " + commit, "1.2.3+1.gCOMMIT"},
		{"given", repository + "git tag v1.2.3; VERSION=v2.0.0-rc.1", "2.0.0-rc.1"},
	} {
		t.Run(test.name, func(t *testing.T) {
			got := run(t, t.TempDir(), test.setup+`; touch go.mod; . "$1"; echo "${VERSION/${COMMIT:0:7}/COMMIT}"`,
				lab.RepoPath(t, "scripts/release-env.sh"))
			if got != test.want {
				t.Errorf("version is %q, want %q", got, test.want)
			}
		})
	}
	t.Run("not a version", func(t *testing.T) {
		_, err := shell(t.TempDir(), `touch go.mod; VERSION=latest; . "$1"`, lab.RepoPath(t, "scripts/release-env.sh"))
		if err == nil {
			t.Fatal("the version was accepted")
		}
		wantContains(t, "the error", err.Error(), `"latest" cannot name a package`)
	})
}
