//go:build linux

package agent_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"azure-node-agent/test/must"

	"azure-node-agent/agent"
	"azure-node-agent/agent/daemon"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/store"
)

var records = []string{"state.json", "revisions.json", "report.json", "daemon.json"}

func version(content string, more ...resource.Resource) []resource.Step {
	more = append(more, file("/etc/f0", content, "kubelet"), file("/etc/image", content))
	return []resource.Step{wants("a", nil, more...), kubelet}
}

// damaged is a machine with two good states, whose disk is in memory from there on.
type damaged struct {
	*machine
	disk *watchedDisk
}

// watchedDisk lists the changes outside the agent's folder.
type watchedDisk struct {
	host.Files
	changes []string
}

func (d *watchedDisk) note(path, change string) {
	if !strings.HasPrefix(path, stateDir) {
		d.changes = append(d.changes, path+" "+change)
	}
}

func (d *watchedDisk) WriteFile(path string, content []byte, attributes host.Attributes) error {
	d.note(path, attributes.Mode.String()+" "+string(content))
	return d.Files.WriteFile(path, content, attributes)
}

func (d *watchedDisk) Symlink(path, target string) error {
	d.note(path, "link")
	return d.Files.Symlink(path, target)
}

func (d *watchedDisk) Copy(from, to string) error {
	content, _ := d.ReadFile(from)
	info, _ := d.Stat(from)
	d.note(to, info.Mode.String()+" "+string(content))
	return d.Files.Copy(from, to)
}

func (d *watchedDisk) Mkdir(path string, attributes host.Attributes) error {
	d.note(path, "directory")
	return d.Files.Mkdir(path, attributes)
}

func (d *watchedDisk) Remove(path string) error {
	if _, err := d.Stat(path); err == nil {
		d.note(path, "removed")
	}
	return d.Files.Remove(path)
}

// rightChanges are all that the agent may ever do to that machine.
var rightChanges = regexp.MustCompile(`^(/etc/(f0|image|d0/f) -rw-r--r-- (v1|v2|v3)|` +
	`/etc/image -rw-r----- the image's|` +
	`/etc/d0 directory|(/etc/f0|/etc/d0|/etc/d0/f|/var/lib/prometheus/node-exporter/azure-node-agent.prom) removed)$`)

func provisioned(tb testing.TB) *machine {
	m := newMachine(tb.TempDir())
	m.put(tb, "/etc/image", "the image's", 0o640)
	m.put(tb, "/etc/f1", "a neighbour, one bit away", 0o644)
	m.put(tb, "/etc/d1/f", "another", 0o644)
	m.mustRun(tb, version("v1")...)
	m.mustRun(tb, version("v2", file("/etc/d0/f", "v2"))...)
	m.put(tb, stateDir+"/daemon.json", `{"problem":"a problem","repairs":2}`, 0o600)
	return m
}

func (m *machine) record(name string) []byte {
	content, _ := os.ReadFile(m.root + stateDir + "/" + name)
	return content
}

func (m *machine) withRecord(name string, content []byte) damaged {
	node := m.host()
	d := damaged{m, &watchedDisk{Files: host.NewOverlay(node.Layout, node.Files)}}
	for _, copied := range []string{name, name + ".copy"} {
		_ = d.disk.WriteFile(stateDir+"/"+copied, content, host.Attributes{Mode: 0o600})
	}
	return d
}

func (d damaged) options(steps ...resource.Step) agent.Options {
	options := d.machine.options(steps...)
	// With no services, a rollback has none to watch for two seconds.
	options.Host.Files, options.Host.System = d.disk, nil
	return options
}

// useEveryReader ends with a run that converges, unless the damage reads as a newer format.
func (d damaged) useEveryReader(t *testing.T) {
	t.Helper()
	view := d.options().Host.View()
	daemon.ReadNotes(view)
	last, err := report.Last(view)
	if err != nil && fault.CodeOf(err) != fault.State ||
		err == nil && (last.Result == report.ResultSucceeded) != (uint8(last.ExitCode) == 0) {
		t.Errorf("the last report has result %q and code %d: %v", last.Result, last.ExitCode, err)
	}
	_, standingErr := store.Read(d.options().Host)
	_, driftErr := agent.Drift(t.Context(), d.options())
	rollback, run := agent.Rollback(t.Context(), d.options(), ""), agent.Run(t.Context(), d.options(version("v3")...))
	all := errors.Join(standingErr, driftErr, errors.New(rollback.Error+run.Error))
	if strings.Contains(all.Error(), "panic: ") {
		t.Errorf("%v", all)
	}
	if run.ExitCode == fault.State && len(d.disk.changes) == 0 {
		return
	}
	if content, _ := d.disk.ReadFile("/etc/f0"); run.Result != report.ResultSucceeded || string(content) != "v3" {
		t.Errorf("the next run left %q and %s", content, run.Outcome())
	}
}

func (d damaged) assertNoHarm(t *testing.T) {
	t.Helper()
	d.useEveryReader(t)
	for _, change := range d.disk.changes {
		if !rightChanges.MatchString(change) {
			t.Errorf("the agent did this: %q", change)
		}
	}
}

func splice(content []byte, at, drop uint16, insert []byte) []byte {
	start := int(at) % (len(content) + 1)
	return slices.Concat(content[:start], insert, content[min(start+int(drop), len(content)):])
}

func TestAFlippedBitInARecordHarmsNoFile(t *testing.T) {
	m := provisioned(t)
	for _, name := range records[:2] {
		whole := m.record(name)
		// The last character of each key and text: a path then names its neighbour.
		for _, match := range regexp.MustCompile(`\w"`).FindAllIndex(whole, -1) {
			at := match[0]
			content := splice(whole, uint16(at), 1, []byte{whole[at] ^ 1})
			if m.withRecord(name, content).assertNoHarm(t); t.Failed() {
				t.Fatalf("%s was %s", name, content)
			}
		}
	}
}

func FuzzDamagedRecord(f *testing.F) {
	m := provisioned(f)
	for i, name := range records {
		f.Add(uint8(i), uint16(bytes.Index(m.record(name), []byte("/etc/f0"))+6), uint16(1), []byte("1"))
		f.Add(uint8(i), uint16(0), uint16(1<<15), []byte("{}"))
		f.Add(uint8(i), uint16(40), uint16(1<<15), make([]byte, 64))
	}
	f.Fuzz(func(t *testing.T, which uint8, at, drop uint16, insert []byte) {
		name := records[int(which)%len(records)]
		m.withRecord(name, splice(m.record(name), at, drop, insert)).assertNoHarm(t)
	})
}

// A record of format 1 may have no checksum, and is then taken at its word. It must cause no panic
// and no relative path.
func FuzzRecordWithoutChecksum(f *testing.F) {
	m := provisioned(f)
	fixture := func(name string) []byte { return must.Value(os.ReadFile("testdata/" + name)) }
	f.Add(false, fixture("state-v1.json"))
	f.Add(true, fixture("history-v1.json"))
	f.Add(false, []byte(`{"version":1,"files":{"f1":{"sha256":[""]}},"directories":["d"],"owedRestarts":{},"actions":{}}`))
	f.Add(false, []byte(`{"version":1,"files":{},"directories":["d"],"owedRestarts":{},"actions":{}}`))
	f.Add(true, []byte(`{"current":[{"name":"a"},{"name":"a"}],"good":[null,[]]}`))
	f.Fuzz(func(t *testing.T, isHistory bool, content []byte) {
		d := m.withRecord("state.json", fixture("state-v1.json"))
		name := map[bool]string{false: "state.json", true: "history.json"}[isHistory]
		_ = d.disk.WriteFile(stateDir+"/"+name, content, host.Attributes{Mode: 0o600})
		_, _ = agent.Drift(t.Context(), d.options())
		for _, outcome := range []report.Run{
			agent.Rollback(t.Context(), d.options(), ""), agent.Run(t.Context(), d.options(version("v3")...)),
		} {
			if strings.Contains(outcome.Error, "panic: ") {
				t.Error(outcome.Error)
			}
		}
		for _, change := range d.disk.changes {
			if !strings.HasPrefix(change, "/") {
				t.Errorf("the agent did this: %q", change)
			}
		}
	})
}

// An older agent must see a format that it does not know, and so leave the record alone.
func TestTheRecordNamesItsFormat(t *testing.T) {
	var state struct{ Version int }
	equal(t, "error", json.Unmarshal(provisioned(t).record("state.json"), &state), nil)
	equal(t, "version", state.Version, 2)
}

func TestADamagedDocumentIsMendedFromItsSecondCopy(t *testing.T) {
	m := provisioned(t)
	for _, name := range records[:2] {
		whole := m.record(name)
		m.put(t, stateDir+"/"+name, string(whole[:len(whole)/2]), 0o600)
		outcome := m.mustRun(t, version("v2", file("/etc/d0/f", "v2"))...)
		equal(t, "changes", changes(outcome), nil)
		contains(t, outcome.Warnings[0], name+" is corrupt")
		equal(t, name, string(m.record(name)), string(whole))
	}
}
