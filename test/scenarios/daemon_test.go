//go:build linux

package scenarios

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"azure-node-agent/test/standin"
)

const (
	azureJSON     = "node/etc/kubernetes/azure.json"
	kubeletFlags  = "node/etc/default/kubelet"
	defaultConfig = "node/etc/azure-node-agent/config.yaml"
	lastReport    = "node/var/lib/azure-node-agent/report.json"
	metricsFile   = "node/agent.prom"
	daemonLog     = "daemon.log"
)

// daemonFolder is a tree under `agent daemon --root`.
type daemonFolder struct {
	cloudFolder
	t      *testing.T
	daemon *exec.Cmd
}

func TestDaemon(t *testing.T) {
	for name, test := range map[string]func(*daemonFolder){
		"reports drift":              (*daemonFolder).testReportsDrift,
		"repairs drift":              (*daemonFolder).testRepairsDrift,
		"follows its inputs":         (*daemonFolder).testFollowsInputs,
		"waits for a valid config":   (*daemonFolder).testWaitsForConfig,
		"keeps a run's --config":     (*daemonFolder).testKeepsNamedConfig,
		"keeps a run's environment":  (*daemonFolder).testKeepsEnvironment,
		"keeps a --from-cse run":     (*daemonFolder).testKeepsCSE,
		"keeps a one-off run":        (*daemonFolder).testKeepsOneOff,
		"drops a failed one-off run": (*daemonFolder).testDropsFailedOneOff,
		"keeps a rollback on demand": (*daemonFolder).testKeepsRollback,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newFolder(t))
		})
	}
}

func (f *daemonFolder) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *daemonFolder) path(name string) string { return filepath.Join(f.dir, name) }

// save replaces the file by a rename, as an editor does.
func (f *daemonFolder) save(name, content string) {
	f.t.Helper()
	f.must(os.MkdirAll(filepath.Dir(f.path(name)), 0o755))
	f.must(os.WriteFile(f.path(name+"~"), []byte(content), 0o600))
	f.must(os.Rename(f.path(name+"~"), f.path(name)))
}

func (f *daemonFolder) config(maxPods int, repair bool) string {
	return strings.ReplaceAll(baseConfig, "file: ", "file: "+f.dir+"/") + fmt.Sprintf(`  flags: {--max-pods: "%d"}
cloudProvider: {config: {aadClientId: id, aadClientSecret: {file: %s}}}
daemon: {repairDrift: %t, metricsFile: /agent.prom}
`, maxPods, f.path("secret"), repair)
}

func (f *daemonFolder) command(args ...string) *exec.Cmd {
	command := exec.Command(f.agent, append(args, "--root", "node")...)
	command.Dir, command.Env = f.dir, []string{}
	return command
}

func (f *daemonFolder) succeed(command *exec.Cmd) {
	f.t.Helper()
	if output, err := command.CombinedOutput(); err != nil {
		f.t.Fatalf("%s: %v\n%s", command, err, output)
	}
}

func (f *daemonFolder) provision(args ...string) *exec.Cmd {
	return f.command(append([]string{"run", "--imds-file", "imds.json"}, args...)...)
}

func (f *daemonFolder) launch(environment ...string) {
	f.t.Helper()
	log, err := os.Create(f.path(daemonLog))
	f.must(err)
	f.daemon = f.command("daemon", "--imds-file", "imds.json", "--log-level", "debug")
	f.daemon.Stderr, f.daemon.Env = log, append(f.daemon.Env, environment...)
	f.must(f.daemon.Start())
	f.must(log.Close())
	f.t.Cleanup(f.stop)
}

// start returns once the daemon has been through its config and looked for drift.
func (f *daemonFolder) start(environment ...string) {
	f.t.Helper()
	f.launch(environment...)
	f.untilHolds(daemonLog, "config checked")
	f.untilHolds(daemonLog, "drift checked")
	// The config is read once more when its files are first watched.
	f.untilQuiet()
}

func (f *daemonFolder) stop() {
	if f.daemon.ProcessState != nil {
		return
	}
	_ = f.daemon.Process.Signal(syscall.SIGTERM)
	err := f.daemon.Wait()
	if log := f.read(f.t, daemonLog); err != nil || strings.Contains(log, "planted") || strings.Contains(log, "panic") {
		f.t.Errorf("the daemon ended with %v, and logged:\n%s", err, log)
	}
}

// resync returns once a whole pass that began after the call has ended.
func (f *daemonFolder) resync() {
	f.t.Helper()
	const asked = "resync, as asked"
	before := strings.Count(f.read(f.t, daemonLog), asked)
	f.must(f.daemon.Process.Signal(syscall.SIGHUP))
	f.until("a resync", func() bool {
		parts := strings.Split(f.read(f.t, daemonLog), asked)
		return len(parts) > before+1 && strings.Contains(parts[before+1], "config checked")
	})
}

func (f *daemonFolder) until(what string, holds func() bool) {
	f.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			log := f.read(f.t, daemonLog)
			f.t.Fatalf("waited in vain for %s; the log ends:\n%s", what, log[max(0, len(log)-1500):])
		}
	}
}

func (f *daemonFolder) untilHolds(name, text string) {
	f.t.Helper()
	f.until(text+" in "+name, func() bool { return strings.Contains(f.read(f.t, name), text) })
}

// untilQuiet fails if the daemon never stops working.
func (f *daemonFolder) untilQuiet() {
	f.t.Helper()
	f.until("the daemon to rest", func() bool {
		before := f.read(f.t, daemonLog)
		time.Sleep(500 * time.Millisecond)
		return f.read(f.t, daemonLog) == before
	})
}

func (f *daemonFolder) expect(text, part string) {
	f.t.Helper()
	if !strings.Contains(text, part) {
		f.t.Errorf("%q is not in:\n%s", part, text)
	}
}

func (f *daemonFolder) status() string {
	output, _ := f.command("status").CombinedOutput()
	return string(output)
}

func (f *daemonFolder) testReportsDrift() {
	f.save(defaultConfig, f.config(31, false))
	f.start()
	for _, line := range []string{
		"run_success 1\n", "config_applied 1\n", "drift 0\n", `step_duration_seconds{step="azure-json"} `,
		`certificate_expiry_timestamp_seconds{path="/etc/kubernetes/certs/client.crt"} `,
	} {
		f.untilHolds(metricsFile, "\nazure_node_agent_"+line)
	}
	f.must(os.Remove(f.path(azureJSON)))
	f.untilHolds(metricsFile, "\nazure_node_agent_drift 1\n")
	f.resync()
	f.expect(f.status(), "drift: a repair would create file /etc/kubernetes/azure.json")

	// What a container leaves when it mounts the missing file.
	f.must(os.Mkdir(f.path(azureJSON), 0o755))
	f.untilHolds(metricsFile, "\nazure_node_agent_drift_check_success 0\n")
	f.expect(f.status(), "is a directory")
	f.must(os.Remove(f.path(azureJSON)))

	f.succeed(f.provision())
	f.untilHolds(metricsFile, "\nazure_node_agent_drift_check_success 1\n")
	f.untilHolds(metricsFile, "\nazure_node_agent_drift 0\n")
	f.untilQuiet()
}

func (f *daemonFolder) testRepairsDrift() {
	const servingKey = "node/etc/kubernetes/certs/kubeletserver.key"
	f.save(defaultConfig, f.config(31, true))
	f.start()
	want, key, report := f.read(f.t, azureJSON), f.read(f.t, servingKey), f.read(f.t, lastReport)
	truncate := func() { f.must(os.Truncate(f.path(azureJSON), 0)) }
	for i, damage := range []func(){
		func() { f.must(os.Remove(f.path(azureJSON))) },
		truncate,
		func() { f.save(azureJSON, "{}") },
		func() { f.must(os.Chmod(f.path(azureJSON), 0o644)) },
		// The repair may begin before the removal has ended, which then fails.
		func() { _ = os.RemoveAll(f.path("node/etc/kubernetes")) },
		truncate,
		func() { f.must(os.Rename(f.path("node/etc/kubernetes"), f.path("node/etc/moved"))) },
		func() {
			for range 500 {
				truncate()
			}
		},
		func() { f.overflow("node/etc/kubernetes", truncate) },
	} {
		damage()
		f.until(fmt.Sprint("the repair of damage ", i), func() bool {
			info, err := os.Stat(f.path(azureJSON))
			return err == nil && info.Mode() == 0o600 && f.read(f.t, azureJSON) == want && f.read(f.t, servingKey) == key
		})
	}
	f.untilQuiet()
	f.expect(f.read(f.t, lastReport), report)
}

// overflow fills the kernel's queue while the daemon is stopped, so that the damage leaves no event.
func (f *daemonFolder) overflow(dir string, damage func()) {
	limit, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	f.must(err)
	var events int
	_, err = fmt.Sscan(string(limit), &events)
	f.must(err)
	names := []string{dir + "/a", dir + "/b"}
	f.save(names[0], "")
	f.save(names[1], "")
	f.untilQuiet()
	f.must(f.daemon.Process.Signal(syscall.SIGSTOP))
	defer func() { _ = f.daemon.Process.Signal(syscall.SIGCONT) }()
	// Two names in turn, because the kernel merges an event with an equal one before it.
	for i := range events + 5000 {
		f.must(os.Chmod(f.path(names[i%2]), 0o600))
	}
	damage()
}

func (f *daemonFolder) testFollowsInputs() {
	f.save(defaultConfig, f.config(31, false))
	f.start()
	f.save(defaultConfig, f.config(32, false))
	f.untilHolds(kubeletFlags, "--max-pods=32")
	f.save("secret", "planted-2")
	f.untilHolds(azureJSON, "planted-2")
	f.save("node/etc/azure-node-agent/config.d/pods.yaml", `kubelet: {flags: {--max-pods: "33"}}`)
	f.untilHolds(kubeletFlags, "--max-pods=33")
	f.must(os.RemoveAll(f.path("node/etc/azure-node-agent")))
	f.save(defaultConfig, f.config(34, false))
	f.untilHolds(kubeletFlags, "--max-pods=34")

	f.save("imds.json", string(standin.NewVM("VM1", "10.240.0.99").Document()))
	f.until("a certificate for the new address", func() bool {
		block, _ := pem.Decode([]byte(f.read(f.t, "node/etc/kubernetes/certs/kubeletserver.crt")))
		certificate, err := x509.ParseCertificate(block.Bytes)
		return err == nil && certificate.VerifyHostname("10.240.0.99") == nil
	})
	f.resync()
	report := f.read(f.t, lastReport)
	f.resync()
	f.expect(f.read(f.t, lastReport), report)
	f.untilQuiet()
}

func (f *daemonFolder) testWaitsForConfig() {
	f.must(os.Mkdir(f.path("node"), 0o755))
	f.start()
	f.untilQuiet()
	log := f.read(f.t, daemonLog)
	f.expect(log, "waiting for a config")
	entries, _ := os.ReadDir(f.path("node"))
	if len(entries) > 0 || strings.Contains(log, "warn") || strings.Contains(log, "error") {
		f.t.Errorf("with no config the daemon wrote %v, and logged:\n%s", entries, log)
	}
	f.save(defaultConfig, f.config(31, false))
	f.untilHolds(metricsFile, "run_success 1")

	next := f.config(32, false)
	for _, broken := range []string{"", next[:60], next[:len(next)-10], next + "kubelte: {}\n"} {
		f.save(defaultConfig, broken)
		f.resync()
		f.expect(f.status(), "the node is left as it is")
		f.expect(f.read(f.t, kubeletFlags), "--max-pods=31")
	}
	f.untilHolds(metricsFile, "config_applied 0")
	f.save(defaultConfig, next)
	f.untilHolds(kubeletFlags, "--max-pods=32")
	f.untilHolds(metricsFile, "config_applied 1")
}

func (f *daemonFolder) testKeepsNamedConfig() {
	f.save(defaultConfig, f.config(31, true))
	f.start()
	f.save("other.yaml", f.config(32, true))
	f.succeed(f.provision("--config", "other.yaml"))
	f.resync()
	f.expect(f.read(f.t, kubeletFlags), "--max-pods=32")
	f.save("other.yaml", f.config(33, true))
	f.untilHolds(kubeletFlags, "--max-pods=33")
	f.untilQuiet()

	// A reboot empties /run and /tmp. Drift is still repaired, from the history.
	f.stop()
	f.must(os.Remove(f.path("other.yaml")))
	f.must(os.Remove(f.path(kubeletFlags)))
	f.start()
	f.untilHolds(kubeletFlags, "--max-pods=33")
	f.expect(f.status(), "other.yaml")
}

func (f *daemonFolder) testKeepsEnvironment() {
	fromEnvironment := func(maxPods int) string {
		return strings.Replace(f.config(maxPods, true), "file: "+f.path("secret"), "env: SECRET", 1)
	}
	f.save(defaultConfig, fromEnvironment(31))
	run := f.provision()
	run.Env = []string{"SECRET=planted-run"}
	f.succeed(run)
	for i, environment := range []string{"OTHER=1", "SECRET=planted-daemon"} {
		f.save(defaultConfig, fromEnvironment(32+i))
		f.start(environment)
		f.expect(f.read(f.t, kubeletFlags), fmt.Sprint("--max-pods=", 32+i))
		f.expect(f.read(f.t, azureJSON), "planted-run")
		f.stop()
	}

	// A variable that no run was given is the daemon's own.
	f.save(defaultConfig, strings.Replace(fromEnvironment(34), "env: SECRET", "env: OWN", 1))
	for _, value := range []string{"planted-own", "planted-rotated"} {
		f.start("OWN=" + value)
		f.expect(f.read(f.t, azureJSON), value)
		f.stop()
	}
}

func (f *daemonFolder) layOutCSE() {
	archive, err := txtar.ParseFile("testdata/cse-worker.txtar")
	f.must(err)
	for _, file := range archive.Files {
		f.save(file.Name, string(file.Data))
	}
	layOut := exec.Command("sh", "lay-out.sh", "node")
	layOut.Dir = f.dir
	f.succeed(layOut)
}

func (f *daemonFolder) testKeepsCSE() {
	f.layOutCSE()
	f.succeed(f.provision("--cse-env", "command"))
	want := f.read(f.t, azureJSON)
	f.expect(want, "p4ss")
	f.start()
	f.resync()
	f.expect(f.read(f.t, azureJSON), want)
	f.save("node/etc/azure-node-agent/config.d/vnet.yaml", "cloudProvider: {config: {vnetName: other-vnet}}")
	f.untilHolds(azureJSON, "other-vnet")
	f.expect(f.read(f.t, azureJSON), "p4ss")
}

func (f *daemonFolder) testKeepsOneOff() {
	f.save(defaultConfig, f.config(31, true))
	f.start()
	piped := f.provision("--config", "-")
	piped.Stdin = strings.NewReader(f.config(32, true))
	f.succeed(piped)
	f.resync()
	f.save("secret", "planted-2")
	f.untilHolds(azureJSON, "planted-2")
	f.must(os.Remove(f.path(kubeletFlags)))
	f.untilHolds(kubeletFlags, "--max-pods=32")

	f.succeed(f.provision("--skip", "kubelet"))
	f.save("secret", "planted-3")
	f.untilHolds(azureJSON, "planted-3")
	f.untilHolds(lastReport, "left out by --skip")
	f.succeed(f.provision())
	f.save(defaultConfig, f.config(33, true))
	f.untilHolds(kubeletFlags, "--max-pods=33")
}

func (f *daemonFolder) testKeepsRollback() {
	for _, maxPods := range []int{31, 32, 33} {
		f.save(defaultConfig, f.config(maxPods, true))
		f.succeed(f.provision())
	}
	f.start()
	for _, want := range []string{"--max-pods=32", "--max-pods=31"} {
		f.succeed(f.command("rollback"))
		f.resync()
		f.expect(f.read(f.t, kubeletFlags), want)
		f.expect(f.status(), "is not tried again")
	}
	f.succeed(f.provision())
	f.expect(f.read(f.t, kubeletFlags), "--max-pods=33")
	f.untilHolds(metricsFile, "config_applied 1")
}

func (f *daemonFolder) testDropsFailedOneOff() {
	f.save(defaultConfig, f.config(31, false))
	f.succeed(f.provision())
	piped := f.provision("--config", "-")
	piped.Stdin = strings.NewReader(strings.Replace(f.config(32, false), "client.key", "ca.key", 1))
	f.exits(60, piped)
	f.start()
	f.save(defaultConfig, f.config(33, false))
	f.untilHolds(kubeletFlags, "--max-pods=33")
}
