//go:build linux

package vm

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/report"
	"azure-node-agent/test/lab"
	"azure-node-agent/test/vm/internal/guest"
)

const mottoPath = "/etc/example/motto"

// awaitConvergence only looks: whatever brings the node to its config is the VM's own doing.
func (m *machine) awaitConvergence(t *testing.T) {
	t.Helper()
	m.awaitCloudInit(t)
	m.await(t, "a run that succeeds", func() error {
		if console := m.vm.Console(); strings.Contains(console, fmt.Sprintf("(exit %d)", fault.Usage)) {
			t.Fatal("the agent has no usable config, and will not try again")
		}
		var run report.Run
		if err := json.Unmarshal([]byte(m.read(t, guest.ReportPath)[guest.ReportPath].Content), &run); err != nil {
			return fmt.Errorf("the report: %w", err)
		}
		if run.Result != report.ResultSucceeded || run.StartedAt.Before(m.configured) {
			return fmt.Errorf("the run that began at %v: %s", run.StartedAt, run.Outcome())
		}
		return nil
	})
	if m.mayRollBack && m.read(t, mottoPath)[mottoPath].Content != motto(m.generation) {
		m.generation--
		m.shell(t, `agent status --output json | grep '"drift": \[\]'`)
	} else {
		m.shell(t, "agent run --dry-run --exit-code")
	}
	m.checkInForce(t)

	// The daemon may be writing its notes just now.
	lab.Eventually(t, "temporary files to go", func() error {
		if left := temporaryFiles(m.read(t, managedTrees...)); len(left) > 0 {
			return fmt.Errorf("%q", left)
		}
		return nil
	})
}

func (m *machine) awaitCloudInit(t *testing.T) {
	t.Helper()
	if m.withoutCloudInit {
		return
	}
	const resultPath = "/run/cloud-init/result.json"
	var result struct{ V1 struct{ Errors []string } }
	m.await(t, "cloud-init", func() error {
		return json.Unmarshal([]byte(m.read(t, resultPath)[resultPath].Content), &result)
	})
	if len(result.V1.Errors) > 0 && !m.wasCut {
		t.Errorf("cloud-init: %q", result.V1.Errors)
	}
}

// checkInForce asks the cluster, the kernel and containerd, not the agent, for the latest generation.
func (m *machine) checkInForce(t *testing.T) {
	t.Helper()
	bootID := m.shell(t, "cat /proc/sys/kernel/random/boot_id")
	m.await(t, "the node to be Ready with its config", func() error {
		result := m.cluster.TryKubectl(t, "", "get", "--raw", "/api/v1/nodes/"+m.node.Name)
		var node corev1.Node
		if err := json.Unmarshal([]byte(result.Stdout), &node); err != nil {
			return errors.New(result.String())
		}
		ready := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		})
		pods := node.Status.Capacity.Pods().String()
		if !ready || node.Status.NodeInfo.BootID != bootID || pods != maxPods(m.generation) {
			return fmt.Errorf("boot %s, room for %s pods, %+v", node.Status.NodeInfo.BootID, pods, node.Status.Conditions)
		}
		return nil
	})

	got := m.shell(t, `stat --file-system --format=%T /sys/fs/cgroup
		cat /sys/module/`+module+`/initstate `+sysctlPath+` \
			/proc/sys/net/bridge/bridge-nf-call-iptables /proc/sys/net/ipv4/ip_forward
		journalctl --sync
		journalctl --boot --output=cat --unit=containerd | grep -o 'MaxConcurrentDownloads:[0-9]*' | tail -n 1
		ls /etc/example`)
	want := fmt.Sprintf("cgroup2fs live %s 1 1 MaxConcurrentDownloads:1%d motto only-%[2]d",
		sysctlValue(m.generation), m.generation)
	if got := strings.Join(strings.Fields(got), " "); got != want {
		t.Errorf("in force: %s\nwant:     %s", got, want)
	}
	if got := m.read(t, mottoPath)[mottoPath].Content; got != motto(m.generation) {
		t.Errorf("the motto, of %d bytes, begins %.20q in generation %d", len(got), got, m.generation)
	}
}

// checkReboot restarts cleanly without the daemon, so that only the agent's files can set the node up.
func (m *machine) checkReboot(t *testing.T) {
	t.Helper()
	began := time.Now()
	const configPath, edit = lab.ConfigDir + "/config.yaml", "# edited"
	m.launch("echo '" + edit + "' >>" + configPath + "; systemctl reboot")
	m.await(t, "the shutdown", func() error {
		if m.vm.On() {
			return errors.New("the VM is still on")
		}
		return nil
	})
	m.powerOn(t)
	m.shell(t, "test ! -e "+sysctlPath)
	m.maskDaemon(t)
	run := m.read(t, guest.ReportPath)[guest.ReportPath]
	m.startSystemd(t)
	m.awaitCloudInit(t)
	m.checkInForce(t)
	if m.read(t, guest.ReportPath)[guest.ReportPath] != run {
		t.Error("the agent ran again after the reboot")
	}
	if !strings.Contains(m.read(t, configPath)[configPath].Content, edit) {
		t.Error("cloud-init wrote the config again, over an edit")
	}
	t.Logf("Ready after a reboot without the agent, in %v", time.Since(began).Round(time.Second))
}
