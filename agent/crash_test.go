//go:build linux

package agent_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
)

// Each change to the disk or a service fails in turn: once, or with every later one, which is a crash.
func TestTheNextRunMendsAFaultAtAnyPoint(t *testing.T) {
	first := []resource.Step{wants("a", nil,
		file("/etc/flags", "old", "kubelet"), file("/etc/image", "ours", "kubelet"), file("/etc/dropped/f", "old", "kubelet"),
	), kubelet}
	update := []resource.Step{wants("a", nil, file("/etc/flags", "new", "kubelet"), file("/etc/added", "new", "kubelet")), kubelet}
	whole := map[string]bool{"": true, "0644 old": true, "0644 new": true, "0644 ours": true, "0640 the image's": true}

	for name, runs := range map[string][][]resource.Step{"first run": {first}, "update": {first, update}} {
		prepare := func(t *testing.T) *machine {
			m := newMachine(t.TempDir())
			m.put(t, "/etc/image", "the image's", 0o640)
			for _, steps := range runs[:len(runs)-1] {
				m.mustRun(t, steps...)
			}
			return m
		}
		steps, clean := runs[len(runs)-1], prepare(t)
		clean.mustRun(t, steps...)

		for _, crash := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, crash %t", name, crash), func(t *testing.T) {
				t.Parallel()
				for at, reached := 1, true; reached; at++ {
					m, count, where := prepare(t), 0, ""
					m.before = func(operation, target string) error {
						if strings.Contains(target, "report.json") {
							return nil
						}
						if count++; count == at {
							where = operation + " " + strings.TrimPrefix(target, m.root)
						}
						if count == at || crash && count > at {
							return syscall.EIO
						}
						return nil
					}
					m.run(steps...)
					m.before, reached = nil, where != ""
					for _, path := range []string{"/etc/flags", "/etc/image", "/etc/added", "/etc/dropped/f"} {
						equal(t, where+": "+path+" is whole", whole[m.tree()[path]], true)
					}

					m.mustRun(t, steps...)
					equal(t, where+": tree", m.nodeFiles(), clean.nodeFiles())
					equal(t, where+": service", m.services["kubelet"], host.ServiceStatus{Running: true, Enabled: true})
					for _, path := range []string{"/etc/flags", "/etc/image", "/etc/added", "/etc/dropped/f"} {
						equal(t, where+": what the service read of "+path, m.seen["kubelet"][path], clean.tree()[path])
					}
					m.mustRun(t, wants("a", nil), kubelet)
					equal(t, where+": undone", m.nodeFiles(), map[string]string{"/etc": "0755 ", "/etc/image": "0640 the image's"})
				}
			})
		}
	}
}

func TestDiskFaultsSayWhatToDo(t *testing.T) {
	for cause, remedy := range map[error]string{syscall.ENOSPC: "free some space", syscall.EROFS: "read-write", syscall.EACCES: "run as root"} {
		m := newMachine(t.TempDir())
		m.mustRun(t, wants("a", nil, file("/etc/f", "old")))
		m.before = func(operation, path string) error {
			if operation == "write" && strings.Contains(path, "/etc/") {
				return cause
			}
			return nil
		}
		report := m.run(wants("a", nil, file("/etc/f", "new")))
		equal(t, "exit code", report.ExitCode, fault.Disk)
		contains(t, report.Remedy, remedy)
		equal(t, "tree", m.nodeFiles(), map[string]string{"/etc": "0755 ", "/etc/f": "0644 old"})
	}
}

func TestStateOfANewerAgentIsRefusedAndUntouched(t *testing.T) {
	m := newMachine(t.TempDir())
	m.mustRun(t, wants("a", nil))
	m.put(t, stateDir+"/state.json", `{"version": 2, "files": ["another shape"]}`, 0o600)
	before := m.tree()
	equal(t, "exit code", m.run(wants("a", nil, file("/etc/f", "1"))).ExitCode, fault.State)
	equal(t, "tree", m.tree(), before)
}

func TestCorruptStateIsRebuilt(t *testing.T) {
	for _, corrupt := range []string{"", `{"version": 1, "fil`, "null", `{"version": 1, "files": null}`} {
		m := newMachine(t.TempDir())
		m.put(t, "/etc/image", "the image's", 0o644)
		step := wants("a", nil, file("/etc/f", "1", "kubelet"), file("/etc/image", "ours"))
		m.mustRun(t, step, kubelet)
		m.put(t, stateDir+"/state.json", corrupt, 0o600)

		report := m.mustRun(t, step, kubelet)
		contains(t, fmt.Sprint(report.Warnings), "is corrupt")
		equal(t, "a restart may have been owed", changes(report), []string{"restart kubelet"})
		equal(t, "the files are the agent's again", changes(m.mustRun(t, wants("a", nil), kubelet)),
			[]string{"delete /etc/f", "restore /etc/image", "restart kubelet"})
	}
}

// testdata/state-v1.json is a released format. Never edit it: add a file for each new version.
func TestStateOfFormatOneOpensWhole(t *testing.T) {
	released, err := os.ReadFile("testdata/state-v1.json")
	equal(t, "error", err, nil)
	m := newMachine(t.TempDir())
	m.services["kubelet"] = host.ServiceStatus{Running: true, Enabled: true}
	m.put(t, stateDir+"/state.json", string(released), 0o600)
	m.put(t, stateDir+"/backups/etc/image", "the image's", 0o600)
	m.put(t, "/etc/image", "ours", 0o644)
	m.put(t, "/etc/made/f", "ours", 0o644)

	report := m.mustRun(t, wants("a", nil, resource.Action{Name: "hook", Once: "ours"}), kubelet)
	equal(t, "changes", changes(report), []string{"restore /etc/image", "delete /etc/made/f", "restart kubelet"})
	equal(t, "restart", report.Steps[1].Changes[0].Detail, "for /etc/earlier, /etc/made/f")
	equal(t, "tree", m.nodeFiles(), map[string]string{"/etc": "0755 ", "/etc/image": "0640 the image's"})
}
