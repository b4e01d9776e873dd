//go:build linux

package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"azure-node-agent/test/lab"
)

// worker is a node that is given one config after another.
type worker struct {
	*lab.Node
	cluster *lab.Cluster
	// secret is the value of CLIENT_SECRET in every run.
	secret string
}

func newWorker(t *testing.T, options lab.NodeOptions) worker {
	t.Helper()
	cluster := lab.Shared(t)
	return worker{Node: cluster.NewWorker(t, options), cluster: cluster, secret: rand.Text()}
}

// workerReport is the part of the JSON report that these tests read.
type workerReport struct {
	Result   string
	ExitCode int
	Changed  bool
	Steps    []struct {
		Name, Status, Reason string
		Changes              []struct{ Kind, Action, Target string }
	}
}

// changes lists what the run did or would do.
func (r workerReport) changes() (lines []string) {
	for _, step := range r.Steps {
		for _, change := range step.Changes {
			lines = append(lines, strings.Join([]string{step.Name, change.Action, change.Kind, change.Target}, " "))
		}
	}
	return lines
}

// try runs the agent with the node's config and one more layer. No output may hold the secret.
func (w worker) try(t *testing.T, layer string, flags ...string) lab.Result {
	t.Helper()
	result := w.ExecInput(t, layer, append([]string{"env", "CLIENT_SECRET=" + w.secret, "agent", "run",
		"--config", lab.ConfigDir + "/config.yaml", "--config", lab.ConfigDir + "/config.d", "--config", "-"}, flags...)...)
	w.assertNoSecretIn(t, "the agent's output", result.String())
	return result
}

// apply is try for a run that must succeed.
func (w worker) apply(t *testing.T, layer string, flags ...string) workerReport {
	t.Helper()
	result := w.try(t, layer, append(flags, "--output", "json")...)
	if result.ExitCode != 0 {
		t.Fatalf("agent run: %v", result)
	}
	return parseWorkerReport(t, result.Stdout)
}

// stopUnconfiguredKubelet comes before a comparison. Under the upstream unit, a kubelet with no config runs for a
// moment every ten seconds.
func (w worker) stopUnconfiguredKubelet(t *testing.T) {
	t.Helper()
	w.Shell(t, "[ -e /var/lib/kubelet/config.yaml ] || ! systemctl is-enabled kubelet || systemctl stop kubelet")
}

// applyAsPredicted checks that a dry run writes nothing, and foretells the run that follows it.
func (w worker) applyAsPredicted(t *testing.T, layer string) {
	t.Helper()
	w.stopUnconfiguredKubelet(t)
	var predicted workerReport
	w.assertUntouchedBy(t, "a dry run", func() { predicted = w.apply(t, layer, "--dry-run") })
	report := w.apply(t, layer)
	if diff := cmp.Diff(predicted.changes(), report.changes()); diff != "" || len(report.changes()) == 0 {
		t.Errorf("the run made %d changes (-predicted +made):\n%s", len(report.changes()), diff)
	}
}

func parseWorkerReport(t *testing.T, text string) (report workerReport) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &report); err != nil {
		t.Fatalf("%v in the report:\n%s", err, text)
	}
	return report
}

func (w worker) savedReport(t *testing.T) workerReport {
	t.Helper()
	return parseWorkerReport(t, w.ReadFile(t, "/var/lib/azure-node-agent/report.json"))
}

// assertUntouchedBy compares kubelet's PID, and the inode, mode and change time of every file where the
// agent might write, before and after f. Paths in except are left out.
func (w worker) assertUntouchedBy(t *testing.T, what string, f func(), except ...string) {
	t.Helper()
	snapshot := func() []string {
		// Kubelet writes in its own folder at any time, so only the agent's files there count.
		// Programs are hard links that other nodes share, so their ctime moves.
		listing := w.Shell(t, `for path in /etc /opt /root /tmp /usr/local /usr/lib/systemd /run/lock /run/azure-node-agent* \
			/var/lib/azure-node-agent /var/lib/kubelet/*config*; do
			[ ! -e "$path" ] || find "$path" \( ! -type f -o -links 1 \) -printf '%p %i %M %u %s %C@\n'; done | sort`)
		lines := slices.DeleteFunc(strings.Split(listing, "\n"), func(line string) bool {
			return slices.ContainsFunc(except, func(path string) bool { return strings.HasPrefix(line, path) })
		})
		return append(lines, "kubelet "+w.MainPID(t, "kubelet"))
	}
	before := snapshot()
	f()
	if diff := cmp.Diff(before, snapshot()); diff != "" {
		t.Errorf("%s changed the node (-before +after):\n%s", what, diff)
	}
}

func (w worker) kubeletArgs(t *testing.T) []string {
	t.Helper()
	return strings.Split(w.ReadFile(t, "/proc/"+w.MainPID(t, "kubelet")+"/cmdline"), "\x00")
}

// secretForms returns the secret, and what it becomes at each offset in base64 text.
func (w worker) secretForms() []string {
	forms := []string{w.secret}
	for offset := range 3 {
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(w.secret[offset:offset+21])))
	}
	return forms
}

func (w worker) assertNoSecretIn(t *testing.T, what, text string) {
	t.Helper()
	if slices.ContainsFunc(w.secretForms(), func(form string) bool { return strings.Contains(text, form) }) {
		t.Errorf("the secret is in %s:\n%s", what, text)
	}
}

// filesWithSecret searches every file of the node but the image's own, which were there before the secret.
func (w worker) filesWithSecret(t *testing.T) []string {
	t.Helper()
	result := w.ExecInput(t, strings.Join(w.secretForms(), "\n"), "sh", "-ec", `patterns=$(cat)
		find / /run /tmp /var/lib/kubelet /var/lib/containerd -xdev -type f -cnewer /lab/dmi/id/product_uuid -print0 |
		xargs -0 grep -lsF -e "$patterns" | sort -u`)
	return strings.Fields(result.Stdout)
}

// workerExample returns a file of examples/ as a layer.
func workerExample(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(lab.RepoPath(t, "examples/"+name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// kubeletFlagLayer returns a layer that sets one flag.
func kubeletFlagLayer(t *testing.T, name, value string) string {
	t.Helper()
	quoted, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return "kubelet: {flags: {" + name + ": " + string(quoted) + "}}"
}

// idleUnit stands in for a service that the agent only starts or stops.
const idleUnit = "[Service]\nExecStart=/bin/sleep inf\n[Install]\nWantedBy=multi-user.target\n"
