//go:build linux

package agent_test

import (
	"os"
	"path/filepath"
	"testing"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
)

func TestAServiceRestartsWhenItsBinaryIsReplaced(t *testing.T) {
	const binary, program = "/bin/kubelet", "\x7fELF"
	for name, test := range map[string]struct {
		startedAs, replacement string
		want                   []string
	}{
		"the same file":                {binary, "", nil},
		"another program":              {binary, program + "2", []string{"restart kubelet"}},
		"a wrapper that keeps argv[0]": {binary, "#!/bin/sh", nil},
		"a unit that starts another":   {"/opt/kubelet", program + "2", nil},
	} {
		m := newMachine(t.TempDir())
		m.services["kubelet"] = host.ServiceStatus{Running: true, Enabled: true, PID: 7}
		m.put(t, binary, program, 0o755)
		m.put(t, "/proc/7/cmdline", test.startedAs+"\x00--v=2\x00", 0o644)
		equal(t, "link", os.Link(filepath.Join(m.root, binary), filepath.Join(m.root, "proc/7/exe")), nil)
		if test.replacement != "" {
			equal(t, "removal", os.Remove(filepath.Join(m.root, binary)), nil)
			m.put(t, binary, test.replacement, 0o755)
		}
		equal(t, name, changes(m.mustRun(t, wants("a", nil, resource.Service{Name: "kubelet", Binary: binary}))), test.want)
	}
}
