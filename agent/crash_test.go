//go:build linux

package agent_test

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
)

// Each change to the disk and each call to the service manager fails in turn: once, or with every later one,
// which is a crash. The report's writes are counted apart, since their number varies with timing.
// Only the last report is synced, so that sync has a case of its own.
func TestTheNextRunMendsAFaultAtAnyPoint(t *testing.T) {
	first := []resource.Step{wants("a", nil,
		file("/etc/flags", "old", "kubelet"), file("/etc/image", "ours", "kubelet"), file("/etc/dropped/f", "old", "kubelet"),
		resource.Service{Name: "extra", State: resource.Running},
	), kubelet}
	update := []resource.Step{wants("a", nil,
		file("/etc/flags", "new", "kubelet"), file("/etc/added", "new", "kubelet"),
		resource.Service{Name: "extra", State: resource.Disabled},
	), kubelet}
	whole := map[string]bool{"": true, "0644 old": true, "0644 new": true, "0644 ours": true, "0640 the image's": true}
	paths := []string{"/etc/flags", "/etc/image", "/etc/added", "/etc/dropped/f"}

	for _, c := range []struct {
		name     string
		runs     [][]resource.Step
		inReport bool
		// operations must each have failed somewhere.
		operations string
	}{
		{"first run", [][]resource.Step{first}, false, "mkdir create write sync rename status start enable"},
		{"update", [][]resource.Step{first, update}, false, "create write sync rename remove status start stop disable"},
		{"an update's report", [][]resource.Step{first, update}, true, "create write rename"},
		{"an update's last report", [][]resource.Step{first, update}, true, "sync"},
	} {
		prepare := func(t *testing.T) *machine {
			m := newMachine(t.TempDir())
			m.put(t, "/etc/image", "the image's", 0o640)
			for _, steps := range c.runs[:len(c.runs)-1] {
				m.mustRun(t, steps...)
			}
			return m
		}
		steps, clean := c.runs[len(c.runs)-1], prepare(t)
		clean.mustRun(t, steps...)

		for _, crash := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, crash %t", c.name, crash), func(t *testing.T) {
				t.Parallel()
				failed := map[string]bool{}
				for at, reached := 1, true; reached; at++ {
					m, count, where := prepare(t), 0, ""
					m.before = func(operation, target string) error {
						if where != "" && crash {
							return syscall.EIO
						}
						inReport := strings.Contains(target, "report.json")
						if inReport != c.inReport || inReport && !strings.Contains(c.operations, operation) {
							return nil
						}
						if count++; count != at {
							return nil
						}
						where, failed[operation] = operation+" "+strings.TrimPrefix(target, m.root), true
						return syscall.EIO
					}
					m.beforeStatus = m.before
					report := m.run(steps...)
					m.before, m.beforeStatus, reached = nil, nil, where != ""
					for _, path := range paths {
						equal(t, where+": "+path+" is whole", whole[m.tree()[path]], true)
						if report.ExitCode == fault.OK {
							equal(t, where+": after a success, what the service read of "+path, m.seen["kubelet"][path], clean.tree()[path])
						}
					}

					m.mustRun(t, steps...)
					equal(t, where+": tree", m.nodeFiles(), clean.nodeFiles())
					equal(t, where+": services", m.services, clean.services)
					for _, path := range paths {
						equal(t, where+": what the service read of "+path, m.seen["kubelet"][path], clean.tree()[path])
					}
					m.mustRun(t, wants("a", nil), kubelet)
					equal(t, where+": undone", m.nodeFiles(), map[string]string{"/etc": "0755 ", "/etc/image": "0640 the image's"})
				}
				for operation := range strings.FieldsSeq(c.operations) {
					equal(t, operation+" has failed", failed[operation], true)
				}
			})
		}
	}
}

func TestLosingTheServiceManagerIsNotTheChangesFault(t *testing.T) {
	m := newMachine(t.TempDir())
	m.mustRun(t, kubeletGraph("good", 0)...)
	m.before = func(operation, _ string) error {
		if operation == "start" {
			return host.ErrManagerAway
		}
		return nil
	}
	better := kubeletGraph("better", 0)
	equal(t, "exit code", m.follow(t, better...).Report.ExitCode, fault.ServiceStart)
	m.before = nil
	equal(t, "the daemon's next try", m.follow(t, better...).Report.Error, "")
	equal(t, "what kubelet read", m.seen["kubelet"]["/etc/flags"], "0644 better")
}

func TestDiskFaultsSayWhatToDo(t *testing.T) {
	for cause, remedy := range map[error]string{
		syscall.ENOSPC: "free some space", syscall.EROFS: "read-write", syscall.EACCES: "run as root",
	} {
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
	m.put(t, stateDir+"/state.json", `{"version": 3, "files": ["another shape"]}`, 0o600)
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
		m.put(t, stateDir+"/state.json.copy", corrupt, 0o600)

		report := m.mustRun(t, step, kubelet)
		contains(t, fmt.Sprint(report.Warnings), "is corrupt")
		equal(t, "a restart may have been pending", changes(report), []string{"restart kubelet"})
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

// The next run may not write the file again, as when kubelet then gets a key of its own.
func TestACrashLeavesNoTemporaryCopyOfAFileThatIsHandedOver(t *testing.T) {
	handOver := wants("a", nil,
		resource.File{Path: "/etc/key", Content: []byte("s3cret"), Mode: 0o600, HandOver: true},
		resource.File{Path: "/etc/current", Link: "/etc/key", HandOver: true})
	for _, hasRevision := range []bool{false, true} {
		for _, name := range []string{"/etc/key", "/etc/current"} {
			m := newMachine(t.TempDir())
			if hasRevision {
				m.mustRun(t, wants("a", nil))
			}
			m.assertCrashIsCleanedUp(t, name, handOver)
		}
	}
}

func TestACrashLeavesNoTemporaryCopyOfAFileThatAnUndoPutsBack(t *testing.T) {
	m := newMachine(t.TempDir())
	m.put(t, "/etc/key", "s3cret", 0o600)
	m.mustRun(t, wants("a", nil))
	fails := failing("b", syscall.EINVAL)
	fails.Needs = []string{"a"}
	m.assertCrashIsCleanedUp(t, "/etc/key", wants("a", nil, resource.File{Path: "/etc/key", Absent: true}), fails)
}

// assertCrashIsCleanedUp crashes just before the file gets its name. The next run does not ask for the file.
func (m *machine) assertCrashIsCleanedUp(t *testing.T, name string, steps ...resource.Step) {
	t.Helper()
	temporaries := func() []string {
		paths := slices.Sorted(maps.Keys(m.tree()))
		return slices.DeleteFunc(paths, func(path string) bool { return !host.IsTemporary(path) })
	}
	var crashed atomic.Bool
	m.before = func(operation, target string) error {
		if crashed.Load() || operation == "rename" && target == m.root+name {
			crashed.Store(true)
			return syscall.EIO
		}
		return nil
	}
	m.run(steps...)
	m.before = nil
	equal(t, "copies of "+name+" that the crash has left", len(temporaries()), 1)
	m.mustRun(t, wants("a", nil))
	equal(t, "after the next run", temporaries(), nil)
}
