//go:build linux

package scenarios

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheDaemonFollows(t *testing.T) {
	t.Parallel()
	sideBySide(t, map[string]func(*daemonFolder){
		"join flags": followsAJoin(func(f *daemonFolder, endpoint string) *exec.Cmd {
			f.save(fragment, "kubelet: {version: 1.34.3}\n"+f.secretFromFile())
			return f.provision(endpoint, "--token", joinToken, "--discovery-token-unsafe-skip-ca-verification")
		}),
		"a pipe": followsAJoin(func(f *daemonFolder, endpoint string) *exec.Cmd {
			run := f.provision("--config", "-")
			run.Stdin = strings.NewReader(joining(endpoint, joinToken) + f.secretFromFile())
			return run
		}),
		"files that a reboot took": followsAJoin(func(f *daemonFolder, endpoint string) *exec.Cmd {
			dir, err := os.MkdirTemp("/tmp", "volatile")
			f.must(err)
			f.t.Cleanup(func() { _ = os.RemoveAll(dir) })
			f.must(os.Symlink(dir, f.path("volatile")))
			f.save("volatile/token", joinToken)
			f.save("volatile/node.yaml", joining(endpoint, "{file: token}")+f.secretFromFile())
			return f.provision("--config", filepath.Join(dir, "node.yaml"))
		}),
		"aks-engine's inputs": func(f *daemonFolder) {
			f.layOutCSE()
			f.save(fragment, f.secretFromFile())
			f.finishAndRotate(f.provision("--cse-env", "command"))
		},
		"no config that is still being written": (*daemonFolder).testWaitsForTheWriter,
		"a first boot that it has won":          (*daemonFolder).testWinsTheFirstBoot,
	})
}

func (f *daemonFolder) secretFromFile() string {
	return "cloudProvider: {config: {aadClientId: id, aadClientSecret: {file: " + f.path("secret") + "}}}\n"
}

// finishAndRotate cuts the power during the run, and leaves the rest to the daemon.
func (f *daemonFolder) finishAndRotate(run *exec.Cmd) {
	f.t.Helper()
	f.killBeforeRename(run, azureJSON)
	if dir, err := os.Readlink(f.path("volatile")); err == nil {
		f.must(os.RemoveAll(dir))
	}
	f.reboot()
	f.start()
	f.same("the daemon made the run", reportOf(f.t, f.command("status"), 0).ByDaemon, true)
	f.expect(f.read(f.t, azureJSON), "planted-1")
	f.save("secret", "planted-2")
	f.untilHolds(azureJSON, "planted-2")
	f.succeed(f.command("status", "--wait"))
	f.resync()
}

func followsAJoin(run func(f *daemonFolder, endpoint string) *exec.Cmd) func(*daemonFolder) {
	return func(f *daemonFolder) {
		server := newAPIServer(f.t)
		f.finishAndRotate(run(f, server.endpoint))
		f.expect(f.read(f.t, bootstrapKubeconfig), joinToken)
		f.issueCertificate(server)
		f.resync()
		f.until("the join to end", func() bool { return f.read(f.t, bootstrapKubeconfig) == "" })
		f.succeed(f.command("status", "--wait"))
		f.untilQuiet()
		f.expectNowhere("node", joinToken)

		f.stop()
		f.reboot()
		f.save("secret", "planted-3")
		f.start()
		f.expect(f.read(f.t, azureJSON), "planted-3")
		f.same("the revisions", len(f.revisions()), 1)
		f.expectNowhere("node", joinToken)
	}
}

func (f *daemonFolder) testWaitsForTheWriter() {
	const files = "files: [{path: /etc/x.conf, content: ours}]\n"
	f.save(defaultConfig, f.config(31, false))
	f.save(fragment, files)
	f.start()
	before := f.read(f.t, lastReport)
	layer, err := os.Create(f.path(fragment))
	f.must(err)
	for _, part := range []string{"", "kubelet: {flags: {--max-pods: '32'}}\n", files} {
		_, err = layer.WriteString(part)
		f.must(err)
		f.until("the wait in the status", func() bool { return strings.Contains(f.status(), "is open for writing") })
		f.untilQuiet()
		f.same("the report", f.read(f.t, lastReport), before)
	}
	f.must(layer.Close())
	f.untilHolds(kubeletFlags, "--max-pods=32")
	f.untilQuiet()
	f.same("the file and the revisions", []any{f.read(f.t, "node/etc/x.conf"), len(f.revisions())}, "[ours 2]")
}

func (f *daemonFolder) testWinsTheFirstBoot() {
	f.save(defaultConfig, f.config(31, false))
	f.start()
	f.same("cloud-init's run changed something", reportOf(f.t, f.provision(), 0).Changed, false)
	f.untilQuiet()
	shown := reportOf(f.t, f.command("status"), 0)
	f.same("the status has the daemon's changes", shown.ByDaemon && len(shown.Changes()) > 0, true)
}
