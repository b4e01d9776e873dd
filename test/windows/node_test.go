//go:build linux

package windows

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"azure-node-agent/test/lab"
	"azure-node-agent/test/standin"
)

const guard = "azure-node-agent-identity"

var awkwardFlags = map[string]string{
	"--root-dir":                  `C:\kubelet data\`,
	"--volume-plugin-dir":         `C:\plugins\\`,
	"--cluster-domain":            `say "hi" \"there\" ""`,
	"--lock-file":                 `C:\%SystemRoot%\100% %PATH%`,
	"--experimental-mounter-path": `C:\größe\日本語 😀`,
	"--resolv-conf":               "",
}

func flagsWith(maxPods int) map[string]string {
	flags := maps.Clone(awkwardFlags)
	flags["--max-pods"] = fmt.Sprint(maxPods)
	return flags
}

// expectKubelet checks how often kubelet has started, and the arguments that it last got.
func (n node) expectKubelet(t *testing.T, count, maxPods int) {
	t.Helper()
	starts := n.starts("kubelet")
	if len(starts) != count {
		t.Fatalf("kubelet has started %d times, want %d", len(starts), count)
	}
	for name, value := range flagsWith(maxPods) {
		if argv := starts[count-1]; !slices.Contains(argv, name+"="+value) {
			t.Errorf("%q is not in %q", name+"="+value, argv)
		}
	}
}

// The stages share one node, and each starts from the one before.
func TestLifeOfANode(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	for _, stage := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"provision", n.firstRun},
		{"run again", n.secondRun},
		{"change a file that is held open", n.change},
		{"roll back", n.rollBack},
		{"kubelet refuses a flag", n.refusedFlag},
		{"the service is altered", n.alteredService},
		{"diagnose", n.diagnose},
		{"daemon", n.daemon},
		{"the disk moves to another VM", n.anotherVM},
		{"kubelet dies after its start", n.laterExit},
		{"reset", n.reset},
		{"take over the image's service", n.takeOver},
		{"the image has a log runner", n.logRunner},
	} {
		if !t.Run(stage.name, stage.run) {
			return
		}
	}
}

func (n node) firstRun(t *testing.T) {
	n.configure(t, flagsWith(30))
	contains(t, n.Exec(t, agentExe, "run", "--imds-file", imdsFile).Stderr, "pass --config "+customData)
	if !n.provision(t, 0, "--dry-run").Changed || n.read(`C:\k\config`) != "" || n.serviceKey(t, "kubelet") != "" {
		t.Fatal("a dry run must show changes and make none")
	}
	n.provision(t, 0)
	n.expectKubelet(t, 1, 30)
	argv := n.starts("kubelet")[0]
	if argv[0] != `C:\k\kubelet.exe` ||
		!slices.Contains(argv, "--windows-service") && !slices.Contains(argv, "--windows-service=true") {
		t.Errorf("kubelet is not a native service: %q", argv)
	}
	if len(n.starts("containerd")) != 1 {
		t.Error("containerd was not started once")
	}
	contains(t, n.serviceKey(t, "kubelet"), "DependOnService REG_MULTI_SZ containerd", guard, "Start REG_DWORD 0x2")
	contains(t, n.read(`C:\k\azure.json`), clientSecret)
	// Wine keeps what it can of an ACL as a mode.
	for path, public := range map[string]bool{
		`C:\k`: false, `C:\k\azure.json`: false, `C:\k\config`: false, dataDir: false, `C:\k\ca.crt`: true,
	} {
		if info, err := os.Stat(n.Path(path)); err != nil || info.Mode()&0o002 != 0 || (info.Mode()&0o004 != 0) != public {
			t.Errorf("%s: %v, %v", path, info, err)
		}
	}
}

func (n node) secondRun(t *testing.T) {
	if report := n.provision(t, 0); report.Changed {
		t.Errorf("it changed %+v", report.Changes())
	}
	n.expectKubelet(t, 1, 30)

	// The same bytes as user data.
	vm := standin.NewVM("win1", "10.240.0.4")
	vm.UserData = []byte(n.read(customData))
	n.WriteFile(t, `C:\user-data.json`, string(vm.Document()))
	contains(t, n.Run(t, agentExe, "config", "view", "--config", "imds:", "--imds-file", `C:\user-data.json`),
		"https://127.0.0.1:6443", "größe")
}

func (n node) change(t *testing.T) {
	var holder sync.WaitGroup
	defer holder.Wait()
	holder.Go(func() { n.Run(t, `C:\k\kubelet.exe`, "hold", `C:\k\services\kubelet.json`) })
	lab.Eventually(t, "the file to be held", func() error { _, err := os.Stat(n.Path(`C:\holding`)); return err })
	n.configure(t, flagsWith(40))
	n.provision(t, 0)
	n.expectKubelet(t, 2, 40)
}

func (n node) rollBack(t *testing.T) {
	n.report(t, 0, "rollback")
	n.expectKubelet(t, 3, 30)
}

func (n node) refusedFlag(t *testing.T) {
	n.configure(t, flagsWith(13))
	report := n.provision(t, 34)
	contains(t, report.Error+report.Remedy, "--max-pods is unlucky", customData)
	if !report.RolledBack {
		t.Error("it was not rolled back")
	}
	n.expectKubelet(t, 4, 30)
}

func (n node) alteredService(t *testing.T) {
	n.configure(t, flagsWith(30))
	n.Run(t, "reg", "add", `HKLM\SYSTEM\CurrentControlSet\Services\kubelet`,
		"/v", "Environment", "/t", "REG_MULTI_SZ", "/d", "STRAY=1", "/f")
	contains(t, n.Exec(t, agentExe, "status").Stdout, "drift: a repair would restart service kubelet")
	n.provision(t, 0)
	n.expectKubelet(t, 5, 30)
	if key := n.serviceKey(t, "kubelet"); strings.Contains(key, "STRAY") {
		t.Errorf("the service is %s", key)
	}
}

var linuxOnly = regexp.MustCompile(`systemctl|journalctl|systemd|sudo|as root|/etc/|/var/|/proc/`)

func (n node) diagnose(t *testing.T) {
	healthy := n.Exec(t, agentExe, "doctor").Stdout
	contains(t, strings.Join(strings.Fields(healthy), " "),
		"ok config", "ok certificates", "ok runtime", "skipped swap", "ok kubelet", "failed tcp")

	n.Run(t, "net", "stop", "kubelet")
	n.awaitState(t, "kubelet", "STOPPED")
	stopped := n.Exec(t, agentExe, "doctor").Stdout
	contains(t, stopped, "kubelet is not running", `C:\k\services\kubelet.json`)
	if found := linuxOnly.FindString(healthy + stopped); found != "" {
		t.Errorf("%q is in\n%s%s", found, healthy, stopped)
	}
	// Two at once take turns, so only one finds kubelet stopped.
	var runs sync.WaitGroup
	runs.Go(func() { n.provision(t, 0) })
	runs.Go(func() { n.provision(t, 0) })
	runs.Wait()
	n.expectKubelet(t, 6, 30)

	n.Run(t, agentExe, "bundle", "--file", `C:\bundle.tar.gz`)
	parts := n.unpack(t, `C:\bundle.tar.gz`)
	contains(t, parts, "kubelet: running, enabled true", "containerd: running")
	info, err := os.Stat(n.Path(`C:\bundle.tar.gz`))
	if err != nil || info.Mode()&0o004 != 0 || strings.Contains(parts, clientSecret) {
		t.Errorf("the bundle is public or holds the secret: %v, %v", info, err)
	}
}

func (n node) daemon(t *testing.T) {
	const log = dataDir + `\logs\azure-node-agent.log`
	n.Run(t, "sc", "create", "azure-node-agent", "binPath=", `"`+agentExe+`" daemon`)
	n.Run(t, "net", "start", "azure-node-agent")
	n.awaitText(t, log, "last run succeeded")
	n.expectKubelet(t, 6, 30)

	n.configure(t, flagsWith(50), "daemon: {repairDrift: true}")
	n.awaitText(t, log, "restart service kubelet")
	n.expectKubelet(t, 7, 50)

	if err := os.Remove(n.Path(`C:\k\ca.crt`)); err != nil {
		t.Fatal(err)
	}
	n.awaitText(t, `C:\k\ca.crt`, "BEGIN CERTIFICATE")
	n.Run(t, `C:\k\kubelet.exe`, "reload", "azure-node-agent")
	n.awaitText(t, log, "resync, as asked")
}

// Wine starts a service whether or not those it depends on run, so this asks the guard itself.
func (n node) anotherVM(t *testing.T) {
	const oldKey = `C:\k\pki\kubelet-client-current.pem`
	for _, service := range []string{"azure-node-agent", guard} {
		n.Run(t, "net", "stop", service)
	}
	n.WriteFile(t, oldKey, "the old VM's")
	n.SetMachineID(t, strings.Repeat("2", 32))
	n.Exec(t, "sc", "start", guard)
	n.awaitState(t, guard, "STOPPED", "SERVICE_EXIT_CODE : 34")

	before := len(n.starts("kubelet"))
	n.provision(t, 0)
	n.expectKubelet(t, before+1, 50)
	n.awaitState(t, guard, "RUNNING")
	if n.read(oldKey) != "" || !strings.HasPrefix(n.read(`C:\k\machine-id`), "22222222-") {
		t.Error("the old identity is still there")
	}
}

func (n node) laterExit(t *testing.T) {
	n.configure(t, flagsWith(14))
	report := n.provision(t, 34)
	contains(t, report.Error+report.Remedy, "its own exit code 7", "without --windows-service")
	n.configure(t, flagsWith(50))
}

func (n node) reset(t *testing.T) {
	n.Run(t, "net", "start", "azure-node-agent")
	n.report(t, 0, "reset", "--yes")
	n.awaitState(t, "azure-node-agent", "STOPPED")
	if key := n.serviceKey(t, "kubelet") + n.serviceKey(t, guard); key != "" {
		t.Errorf("the service is still there: %s", key)
	}
	entries, err := os.ReadDir(n.Path(`C:\k`))
	for _, entry := range entries {
		if name := entry.Name(); name != "kubelet.exe" && name != "manifests" && name != "pki" {
			t.Errorf(`C:\k\%s is left`, name)
		}
	}
	if err != nil || n.report(t, 0, "reset", "--yes").Changed {
		t.Errorf("a second reset changed something, or %v", err)
	}
}

func (n node) takeOver(t *testing.T) {
	n.Run(t, "sc", "create", "kubelet", "binPath=", `C:\tools\nssm.exe`, "DisplayName=", "Kubelet")
	n.Run(t, "net", "start", "kubelet")
	image, before := n.serviceKey(t, "kubelet"), len(n.starts("kubelet"))
	n.provision(t, 0)
	n.expectKubelet(t, before+1, 50)
	n.report(t, 0, "reset", "--yes")
	if now := n.serviceKey(t, "kubelet"); now != image {
		t.Errorf("the image's service was\n%s\nand is now\n%s", image, now)
	}
}

func (n node) logRunner(t *testing.T) {
	n.WriteFile(t, `C:\k\kube-log-runner.exe`, n.read(`C:\k\kubelet.exe`))
	before := len(n.starts("kubelet"))
	n.provision(t, 0)
	n.expectKubelet(t, before+1, 50)
	contains(t, n.serviceKey(t, "kubelet"), `"C:\k\kube-log-runner.exe" --log-file=C:\k\kubelet.log C:\k\kubelet.exe --`)
	if report := n.provision(t, 0); report.Changed {
		t.Errorf("a second run changed %+v", report.Changes())
	}
	// The log keeps both failures, and each report has its own.
	n.configure(t, flagsWith(14))
	for _, reason := range []string{"the first reason", "the second reason"} {
		n.WriteFile(t, `C:\reason`, reason)
		contains(t, n.provision(t, 34).Error, "kubelet exited: "+reason)
	}
	contains(t, n.read(`C:\k\kubelet.log`), "the first reason", "the second reason")
	n.report(t, 0, "reset", "--yes")
	n.awaitState(t, "kubelet", "STOPPED")
}
