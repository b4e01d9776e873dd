//go:build linux

package vm

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"azure-node-agent/agent/report"
	"azure-node-agent/test/vm/internal/guest"
)

const (
	stateDir            = "/var/lib/azure-node-agent"
	bootstrapKubeconfig = "/var/lib/kubelet/bootstrap-kubeconfig"
	clientPEM           = "/var/lib/kubelet/pki/kubelet-client-current.pem"
)

// managedTrees hold all that the agent writes. managedPaths fails on a file that is elsewhere.
var managedTrees = []string{
	"/etc/containerd", "/etc/default", "/etc/example", "/etc/kubernetes", "/etc/modules-load.d", "/etc/sysctl.d",
	"/etc/systemd", "/var/lib/kubelet", stateDir,
}

// watch calls start, and waits until the guest has frozen at the moment or the run has ended.
func (m *machine) watch(t *testing.T, moment guest.Moment, start func()) (where string, frozen bool) {
	t.Helper()
	earlier := strings.Count(m.vm.Console(), guest.RunEnded)
	m.call(t, "Watch", moment, nil)
	start()
	m.await(t, "the agent's run", func() error {
		console := m.vm.Console()
		_, rest, _ := strings.Cut(console, guest.Frozen)
		if where, _, frozen = strings.Cut(rest, ";"); frozen || strings.Count(console, guest.RunEnded) > earlier {
			return nil
		}
		return errors.New("it has not reached the moment or its end")
	})
	return where, frozen
}

// trace returns the events of a run that nothing interrupts.
func (m *machine) trace(t *testing.T, start func()) (events []string) {
	t.Helper()
	m.watch(t, guest.Moment{}, start)
	m.call(t, "Events", false, &events)
	return events
}

// cutFirstRun is for a machine whose agent is held. It reports whether the cut fell inside the run.
func (m *machine) cutFirstRun(t *testing.T, moment guest.Moment) bool {
	t.Helper()
	return m.cut(t, "the first run", moment, m.release)
}

// cutUpdate is for a machine that has converged.
func (m *machine) cutUpdate(t *testing.T, moment guest.Moment) bool {
	t.Helper()
	wasCut := m.cut(t, "the update", moment, m.update)
	if !wasCut {
		m.awaitConvergence(t)
	}
	return wasCut
}

func (m *machine) cut(t *testing.T, what string, moment guest.Moment, start func()) bool {
	t.Helper()
	before := m.read(t, managedTrees...)
	where, frozen := m.watch(t, moment, start)
	if !frozen {
		return false
	}
	m.vm.Cut()
	m.wasCut = true
	t.Logf("cut %s at %s", what, where)

	began := time.Now()
	m.powerOn(t)
	left := m.read(t, managedTrees...)
	checkTokenOrCertificate(t, left)
	m.startSystemd(t)
	if commandHasSucceeded(before, left) {
		// A daemon with nothing to change keeps that report, so no newer one will tell that the boot is over.
		m.configured = time.Time{}
		m.await(t, "the boot", func() error {
			if state := m.shell(t, "systemctl is-system-running || true"); state != "running" && state != "degraded" {
				return errors.New(state)
			}
			return nil
		})
	}
	m.awaitConvergence(t)
	after := m.read(t, managedTrees...)
	if m.checkAfterCut != nil {
		m.checkAfterCut()
	}

	var stillOld, alreadyNew int
	for _, name := range managedPaths(t, before, left, after) {
		switch file := left[name]; {
		case before[name] == after[name] && file == after[name]:
		case file == before[name]:
			stillOld++
		case file == after[name], wholeOfItsKind(name, file), strings.Contains(what, "reset") && file == m.pristine[name]:
			alreadyNew++
		default:
			t.Errorf("%s is neither old nor new: %d bytes, mode %v; before, %d bytes; in the end, %d bytes, mode %v",
				name, len(file.Content), file.Mode, len(before[name].Content), len(after[name].Content), after[name].Mode)
		}
	}
	t.Logf("  files left old: %d, new: %d, temporary: %d; converged in %v",
		stillOld, alreadyNew, len(temporaryFiles(left)), time.Since(began).Round(time.Second))
	return true
}

// commandHasSucceeded is true for a cut that fell between a command's report and its exit.
func commandHasSucceeded(before, left guest.Files) bool {
	var run report.Run
	file := left[guest.ReportPath]
	return file != before[guest.ReportPath] && json.Unmarshal([]byte(file.Content), &run) == nil &&
		run.Result == report.ResultSucceeded && !run.ByDaemon
}

// checkTokenOrCertificate covers two files that are kubelet's own. Once the agent has deleted the token,
// they must be whole: the config's token may be gone or expired by the next boot.
func checkTokenOrCertificate(t *testing.T, left guest.Files) {
	t.Helper()
	pair := left[clientPEM]
	if left[bootstrapKubeconfig].Exists || !pair.Exists || !left["/etc/kubernetes/discovery.json"].Exists {
		return
	}
	if _, err := tls.X509KeyPair([]byte(pair.Content), []byte(pair.Content)); err != nil {
		t.Errorf("the token is gone, and kubelet's certificate has %d bytes: %v", len(pair.Content), err)
	}
	if left["/var/lib/kubelet/kubeconfig"].Content == "" {
		t.Error("the token is gone, and kubelet's kubeconfig is empty")
	}
}

// managedPaths lists what the agent owned at any of those times, and checks that its records are whole.
func managedPaths(t *testing.T, times ...guest.Files) []string {
	t.Helper()
	// The agent hands this one over to kubelet, so the state does not list it.
	paths := []string{bootstrapKubeconfig}
	for _, files := range times {
		var state struct{ Files map[string]json.RawMessage }
		if file := files[stateDir+"/state.json"]; file.Exists {
			if err := json.Unmarshal([]byte(file.Content), &state); err != nil {
				t.Errorf("state.json, of %d bytes: %v", len(file.Content), err)
			}
		}
		if file := files[stateDir+"/revisions.json"]; file.Exists && !json.Valid([]byte(file.Content)) {
			t.Errorf("revisions.json, of %d bytes, is not JSON", len(file.Content))
		}
		paths = slices.AppendSeq(paths, maps.Keys(state.Files))
	}
	for _, name := range paths {
		if !slices.ContainsFunc(managedTrees, func(tree string) bool { return strings.HasPrefix(name, tree+"/") }) {
			t.Fatalf("add the folder of %s to managedTrees", name)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// wholeOfItsKind judges the files that a finished run cannot vouch for: a key pair that the cut left
// incomplete is made afresh, the token is deleted, and kubelet.conf names the certificate until it can hold it.
func wholeOfItsKind(name string, file guest.File) bool {
	block, _ := pem.Decode([]byte(file.Content))
	switch base := path.Base(name); {
	case base == "kubeletserver.key" && block != nil:
		return file.Mode == 0o600 && strings.HasSuffix(block.Type, "PRIVATE KEY")
	case base == "kubeletserver.crt" && block != nil:
		_, err := x509.ParseCertificate(block.Bytes)
		return file.Mode == 0o644 && err == nil
	case base == "kubelet.conf":
		// Its last line.
		return file.Mode == 0o600 && strings.HasSuffix(file.Content, "client-key: "+clientPEM+"\n")
	case name == bootstrapKubeconfig:
		config, err := clientcmd.RESTConfigFromKubeConfig([]byte(file.Content))
		return file.Mode == 0o600 && err == nil && len(config.BearerToken) == len("abcdef.0123456789abcdef")
	}
	return false
}

func temporaryFiles(files guest.Files) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool {
		return !strings.HasSuffix(name, ".agent-tmp")
	})
}
