//go:build linux

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"azure-node-agent/test/lab"
)

func TestFirstStartUnderKubeadmsUnitWaitsForNoReload(t *testing.T) {
	t.Parallel()
	w := newWorker(t, lab.NodeOptions{UpstreamUnit: true})
	w.Boot(t)
	w.apply(t, kubeletFlagLayer(t, "--volume-plugin-dir", `/var/lib/kubelet/a "b" $c %d\\`))
	w.Run(t, "journalctl", "--sync")
	log := w.Run(t, "journalctl", "--boot", "--output=cat", "_PID=1")
	started, reloaded := strings.LastIndex(log, "Started kubelet.service"), strings.Index(log, "Reloading.")
	if reloaded < started {
		t.Errorf("want a daemon-reload, and only after kubelet's start:\n%s", log)
	}

	process := func() []string {
		environment := strings.Split(w.ReadFile(t, "/proc/"+w.MainPID(t, "kubelet")+"/environ"), "\x00")
		return append(w.kubeletArgs(t), slices.DeleteFunc(environment, func(variable string) bool {
			name, _, _ := strings.Cut(variable, "=")
			return slices.Contains([]string{"INVOCATION_ID", "JOURNAL_STREAM", "SYSTEMD_EXEC_PID"}, name)
		})...)
	}
	first := process()
	unit := w.Run(t, "systemctl", "show", "--property=ExecStart", "kubelet")
	if !strings.Contains(unit, "$KUBELET_CONFIG ;") {
		t.Fatalf("systemd has not loaded the agent's drop-in: %s", unit)
	}
	w.Run(t, "systemctl", "restart", "kubelet")
	if diff := cmp.Diff(first, process()); diff != "" {
		t.Errorf("kubelet's arguments and environment (-first start +under the agent's drop-in):\n%s", diff)
	}
}

func TestUnitFilesWrittenSinceBootCountForTheFirstStart(t *testing.T) {
	t.Parallel()
	const setting = "[Service]\nEnvironment=LATE=1234\n"
	for name, change := range map[string]string{
		"a new drop-in": `mkdir -p /etc/systemd/system/kubelet.service.d &&
			cat >/etc/systemd/system/kubelet.service.d/20-late.conf`,
		"an edit that keeps an older time": `file=/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf
			cat >>$file && touch -d 2001-01-01 $file`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorker(t, lab.NodeOptions{UpstreamUnit: true})
			w.Boot(t)
			if result := w.ExecInput(t, setting, "sh", "-c", change); result.ExitCode != 0 {
				t.Fatal(result)
			}
			w.apply(t, "kubelet: {waitFor: healthy}")
			environment := w.ReadFile(t, "/proc/"+w.MainPID(t, "kubelet")+"/environ")
			if !strings.Contains(environment, "LATE=1234") {
				t.Errorf("kubelet started without the change: %q", environment)
			}
		})
	}
}
