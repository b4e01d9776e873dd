//go:build linux

package scenarios

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/load"
	"azure-node-agent/agent/store"
	"azure-node-agent/steps"
	"azure-node-agent/test/lab"
)

func TestAnUpgradeFromStateFormatOne(t *testing.T) {
	if testing.Short() {
		t.Skip("builds an earlier agent; run without -short")
	}
	lab.ReleasedAgent(t)
	t.Parallel()
	sideBySide(t, map[string]func(*daemonFolder){
		"keeps all that was recorded":    (*daemonFolder).testUpgradeKeepsAll,
		"may crash at any write":         (*daemonFolder).testUpgradeCrashes,
		"keeps a rolled-back config out": (*daemonFolder).testUpgradeAfterRollback,
		"leaves a one-off run alone":     (*daemonFolder).testUpgradeAfterOneOff,
		"resumes a held reboot":          (*daemonFolder).testUpgradeWhileHeld,
		"rebuilds a damaged index":       (*daemonFolder).testUpgradeDamaged,
		"knows both spellings of a path": (*daemonFolder).testUpgradeBothSpellings,
		"keeps a package's new config":   (*daemonFolder).testUpgradeWithContainerd,
		"runs no hook again":             (*daemonFolder).testUpgradeRunsNoHook,
	})
}

// old gives the command to the agent of format 1.
func (f *daemonFolder) old(command *exec.Cmd) *exec.Cmd {
	command.Path = lab.ReleasedAgent(f.t)
	return command
}

const replacesOriginals = `files: [{path: /etc/link, content: ours}, {path: /etc/dangling, content: ours},
  {path: /lib/x.conf, content: ours, restarts: [other]}, {path: /etc/new/deep/file, content: ours}]
`

// oldNode has originals, three good states and an edit that was overwritten. It returns the image.
func (f *daemonFolder) oldNode() map[string]string {
	f.t.Helper()
	modes := map[string]os.FileMode{kubeletFlags: 0o640, "node/usr/lib/x.conf": 0o755, "node/etc/target": 0o444}
	for name, mode := range modes {
		f.save(name, "original")
		f.must(os.Chmod(f.path(name), mode))
	}
	for link, target := range map[string]string{"lib": "usr/lib", "etc/link": "target", "etc/dangling": "/nowhere"} {
		f.must(os.Symlink(target, f.path("node/"+link)))
	}
	f.save(defaultConfig, "")
	image := f.outsideState()
	for _, maxPods := range []int{31, 32, 33} {
		f.save(defaultConfig, f.config(maxPods, true)+replacesOriginals)
		f.succeed(f.old(f.provision()))
		if maxPods == 32 {
			f.save("node/etc/new/deep/file", "an edit by hand")
		}
	}
	return image
}

// outsideState leaves out the config too, and the folders above the state.
func (f *daemonFolder) outsideState() map[string]string {
	all := f.contents("node")
	maps.DeleteFunc(all, func(path, _ string) bool {
		return strings.Contains(path, "/azure-node-agent/") || strings.HasPrefix(stateDir, "node"+path)
	})
	return all
}

func (f *daemonFolder) expectTree(got, want map[string]string) {
	f.t.Helper()
	for path := range got {
		if _, wanted := want[path]; !wanted {
			f.t.Errorf("%s should not be there", path)
		}
	}
	for path := range want {
		f.same(path, got[path], want[path])
	}
}

func (f *daemonFolder) expectReset(image map[string]string) {
	f.t.Helper()
	f.succeed(f.command("reset", "--yes"))
	f.expectTree(f.outsideState(), image)
}

func (f *daemonFolder) expectOnlyTheUpgrade() {
	f.t.Helper()
	f.expect(f.exits(0, f.command("status", "-o", "json")), `"drift": []`)
	for _, change := range reportOf(f.t, f.provision(), 0).Changes() {
		// CHANGELOG.md names each of these.
		const unit = " /etc/systemd/system/kubelet.service"
		f.expect("create /etc/kubernetes/vm.json, update /etc/kubernetes/azure.json, create /etc/kubernetes/closed-to-pods, "+
			"update /var/lib/kubelet/config.yaml, update"+unit+", update"+unit+".d/90-azure-node-agent.conf, "+
			"create"+unit+".d/70-azure-node-agent-isolation.conf,", change.Action+" "+change.Target+",")
	}
}

func (f *daemonFolder) expectEarlierStates() {
	f.t.Helper()
	f.succeed(f.command("rollback"))
	f.expect(f.read(f.t, kubeletFlags), "--max-pods=32")
	f.succeed(f.command("rollback"))
	f.expect(f.read(f.t, kubeletFlags), "--max-pods=31")
}

func (f *daemonFolder) owedRestarts() map[string][]string {
	var index struct{ OwedRestarts map[string][]string }
	f.must(json.Unmarshal([]byte(f.read(f.t, stateDir+"/state.json")), &index))
	return index.OwedRestarts
}

func (f *daemonFolder) testUpgradeKeepsAll() {
	image := f.oldNode()
	before, owed := f.contents("node"), f.owedRestarts()
	f.same("the states", len(f.revisions()), 3)
	f.exits(0, f.provision("--dry-run"))
	f.expectTree(f.contents("node"), before)

	f.expectOnlyTheUpgrade()
	f.same("the pending restarts", f.owedRestarts(), owed)
	f.same("those of other", owed["other"], "[/lib/x.conf]")
	before = f.contents("node")
	for _, command := range []*exec.Cmd{f.provision(), f.command("rollback"), f.command("reset", "--yes")} {
		f.expect(f.exits(71, f.old(command)), "has format 2")
	}
	f.expectTree(f.contents("node"), before)

	f.expectEarlierStates()
	f.expectReset(image)
	f.expect(fmt.Sprint(f.contents(stateDir+"/edits")), "an edit by hand")
}

// After a crash, the next migration must end as one that was never cut short.
func (f *daemonFolder) testUpgradeCrashes() {
	f.oldNode()
	f.markHookRun(`["/bin/true"] map[] []`)
	migrate := func(root string, before func(operation, path string) error) error {
		layout := host.LayoutOf(host.Linux)
		_, err := store.Open(host.Host{Layout: layout, Files: host.Disk{Layout: layout, Root: f.path(root), Before: before}})
		return err
	}
	finish := func(root string) map[string]string {
		f.must(migrate(root, nil))
		all := f.contents(root)
		// The next run writes the one and removes the other.
		maps.DeleteFunc(all, func(path, _ string) bool {
			return strings.Contains(path, "state.json.copy") || strings.HasSuffix(path, "/history.json")
		})
		return all
	}
	copyNode := func(root string) string {
		f.succeed(exec.Command("cp", "-a", f.path("node"), f.path(root)))
		return root
	}
	want, at := finish(copyNode("whole")), 0
	for crashed := true; crashed && !f.t.Failed(); at++ {
		root, writes := copyNode(fmt.Sprint("crash", at)), 0
		err := migrate(root, func(string, string) error {
			if writes++; writes > at {
				return syscall.EIO
			}
			return nil
		})
		crashed = writes > at
		f.same(root+" failed", err != nil, crashed)
		f.expectTree(finish(root), want)
	}
	f.t.Logf("crashed at each of %d writes", at-1)
	f.same("there were writes", at > 20, true)
}

func (f *daemonFolder) testUpgradeAfterRollback() {
	f.oldNode()
	f.succeed(f.old(f.command("rollback")))
	for range 2 {
		f.start()
		f.expect(f.read(f.t, kubeletFlags), "--max-pods=32")
		f.expect(f.status(), "is not tried again")
		f.stop()
	}
	f.start()
	f.save(defaultConfig, f.config(34, true))
	f.untilHolds(kubeletFlags, "--max-pods=34")
}

func (f *daemonFolder) testUpgradeAfterOneOff() {
	f.oldNode()
	piped := f.provision("--config", "-")
	piped.Stdin = strings.NewReader(f.config(40, true))
	f.succeed(f.old(piped))
	f.start()
	f.expect(f.read(f.t, daemonLog), "watching for drift only")
	f.must(os.Remove(f.path(kubeletFlags)))
	f.untilHolds(kubeletFlags, "--max-pods=40")
}

func (f *daemonFolder) testUpgradeWhileHeld() {
	const (
		unit   = "node/etc/systemd/system/azure-node-agent-resume.service"
		copied = "node/run/azure-node-agent-resume"
	)
	f.save("node/var/run/reboot-required", "")
	f.save(defaultConfig, f.config(31, true))
	f.succeed(f.old(f.provision()))
	f.expect(f.read(f.t, unit), "run --config /run/azure-node-agent-resume/config.yaml")
	f.expect(f.exits(0, f.command("status", "-o", "json")), `"drift": []`)

	// What the unit does at the next boot.
	f.reboot()
	f.must(os.CopyFS(f.path(copied), os.DirFS(f.path(stateDir+"/resume"))))
	f.succeed(f.provision("--config", copied+"/config.yaml", "--resume"))
	f.must(os.RemoveAll(f.path(copied)))
	f.expect(f.read(f.t, kubeletFlags), "--max-pods=31")
	f.same("the unit and the copy", f.read(f.t, unit)+f.read(f.t, stateDir+"/resume/config.yaml"), "")

	f.must(os.Remove(f.path("node/var/run/reboot-required")))
	f.start()
	f.save(defaultConfig, f.config(32, true))
	f.untilHolds(kubeletFlags, "--max-pods=32")
}

// Only the index had the originals' modes and links, so what comes back is their content.
func (f *daemonFolder) testUpgradeDamaged() {
	f.oldNode()
	f.must(os.Truncate(f.path(stateDir+"/state.json"), 100))
	f.expectOnlyTheUpgrade()
	f.expectEarlierStates()
	f.succeed(f.command("reset", "--yes"))
	f.expectNowhere("node", "PRIVATE KEY")
	for _, name := range []string{kubeletFlags, "node/usr/lib/x.conf", "node/etc/link"} {
		f.same(name, f.read(f.t, name), "original")
	}
}

func (f *daemonFolder) testUpgradeBothSpellings() {
	image := f.oldNode()
	both := strings.Replace(replacesOriginals, "[{", "[{path: /usr/lib/x.conf, content: ours}, {", 1)
	f.save(defaultConfig, f.config(33, true)+both)
	f.succeed(f.old(f.provision()))
	f.save(defaultConfig, f.config(33, true)+"files: [{path: /usr/lib/x.conf, content: later}]")
	f.succeed(f.provision())
	f.same("the file", f.read(f.t, "node/usr/lib/x.conf"), "later")
	f.expectReset(image)
}

// One upgrade of the packages brings both the agent and containerd's config.
func (f *daemonFolder) testUpgradeWithContainerd() {
	const name, upgraded = "node/etc/containerd/config.toml", "version = 2\noom_score = -999\n"
	f.save(name, "version = 2\n")
	f.save(defaultConfig, f.config(31, false)+"containerd: {sandboxImage: 'new/pause:2'}")
	f.succeed(f.old(f.provision()))
	f.save(name, upgraded)
	f.succeed(f.provision())
	f.succeed(f.command("reset", "--yes"))
	f.same("the config", f.read(f.t, name), upgraded)
}

// markHookRun records the hook "count" as the agent of format 1 did, which runs none under --root.
func (f *daemonFolder) markHookRun(definition string) {
	f.t.Helper()
	_, members, _ := strings.Cut(f.read(f.t, stateDir+"/state.json"), `",`)
	f.expect(members, `"actions": {}`)
	action := fmt.Sprintf(`"actions": {"hook-count/count": %q}`, store.Digest([]byte(definition)))
	members = strings.Replace(members, `"actions": {}`, action, 1)
	f.save(stateDir+"/state.json", `{"checksum":"`+store.Digest([]byte(members))+`",`+members)
}

func (f *daemonFolder) testUpgradeRunsNoHook() {
	const hook = `hooks: [{name: count, command: [/bin/sh, -c, 'echo $B >> $A'],
  env: {B: %s, A: %s}, secretEnv: {S: s3cr3t}}]`
	f.save(defaultConfig, f.config(31, false)+fmt.Sprintf(hook, "first", f.path("runs")))
	f.succeed(f.old(f.provision()))
	f.markHookRun(`["/bin/sh" "-c" "echo $B >> $A"] map["A":"` + f.path("runs") + `" "B":"first"] ["S"]`)

	layout, loader := host.LayoutOf(host.Linux), steps.Loader{Log: logrus.New()}
	source := store.Source{Request: load.Request{IMDSFile: f.path("imds.json")}}
	source.Only = []string{"hook-count"}
	runHook := func() string {
		f.must(agent.Run(f.t.Context(), agent.Options{
			Host: host.Host{Layout: layout, Files: host.Disk{Layout: layout, Root: f.path("node")}, System: &host.System{}},
			Log:  loader.Log, LoadRevision: loader.Revision,
			Load: func(ctx context.Context, node host.View, _ store.Source) (agent.Graph, error) {
				return loader.Graph(ctx, node, source)
			},
		}).Err())
		return f.read(f.t, "runs")
	}
	f.same("after the upgrade", runHook(), "")
	f.save(defaultConfig, f.config(31, false)+fmt.Sprintf(hook, "second", f.path("runs")))
	f.same("after a change", runHook(), "second\n")
}
