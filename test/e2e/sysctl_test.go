//go:build linux

package e2e

import (
	"strings"
	"testing"
)

// testSysctlConf has a hardened image turn forwarding off in the file that `sysctl --system` reads last.
func testSysctlConf(t *testing.T, w worker) {
	t.Helper()
	const conflict = "/etc/sysctl.conf:1 sets net.ipv4.ip_forward to 0, not 1"
	w.WriteFile(t, "/etc/sysctl.conf", "net.ipv4.ip_forward = 0\n")
	if run := w.try(t, ""); run.ExitCode != 0 || !strings.Contains(run.String(), conflict) {
		t.Errorf("the run: %v", run)
	}
	for _, command := range []string{"status", "doctor"} {
		if result := w.Exec(t, "agent", command); !strings.Contains(result.String(), conflict) {
			t.Errorf("%s: %v", command, result)
		}
	}
	// The remedy works.
	run := w.try(t, `files: [{path: /etc/sysctl.conf, content: ""}]`)
	if run.ExitCode != 0 || strings.Contains(run.String(), conflict) {
		t.Errorf("with the file replaced: %v", run)
	}
}
