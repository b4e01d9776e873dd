//go:build linux

package e2e

import (
	"errors"
	"strings"
	"testing"

	"azure-node-agent/test/lab"
)

func TestAReloadThatWasPutOffOutlivesACrash(t *testing.T) {
	for name, command := range map[string]string{"crash": "kill -KILL $PPID", "no crash": "true"} {
		t.Run(name, func(t *testing.T) {
			w := newWorker(t, lab.NodeOptions{UpstreamUnit: true})
			w.Boot(t)
			result := w.try(t, "hooks: [{name: end, after: [kubelet], command: [sh, -c, '"+command+"']}]")
			if (result.ExitCode != 0) != (name == "crash") {
				t.Fatal(result)
			}
			pid := w.MainPID(t, "kubelet")
			units := func() string { return w.Run(t, "systemctl", "list-units", "--all", "azure-node-agent-reload.*") }
			if left := units(); name == "no crash" && strings.Contains(left, ".timer") {
				t.Errorf("a run that made its own reload left:\n%s", left)
			}
			lab.Eventually(t, "the agent's drop-in to be loaded, and no unit to be left", func() error {
				unit, left := w.Run(t, "systemctl", "show", "--property=ExecStart", "kubelet"), units()
				if !strings.Contains(unit, "$KUBELET_CONFIG ;") || strings.Contains(left, "azure-node-agent-reload") {
					return errors.New(unit + left)
				}
				return nil
			})
			if now := w.MainPID(t, "kubelet"); now != pid {
				t.Errorf("kubelet was restarted: process %s is now %s", pid, now)
			}
		})
	}
}
