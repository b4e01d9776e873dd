//go:build linux

package agent_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"azure-node-agent/agent"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/store"
	"azure-node-agent/test/must"
)

var hookFails = resource.Action{Name: "hook", Once: "1", Run: func(context.Context) error {
	return fault.New(fault.Hook, "the hook failed")
}}

func secretFile(path, content string, restarts ...string) resource.File {
	return resource.File{Path: path, Content: []byte(content), Mode: 0o600, Restarts: restarts}
}

// killAt lets a number of changes through, and fails all that follow.
func (m *machine) killAt(moment int) (reached *bool) {
	reached = new(bool)
	m.before = func(operation, target string) error {
		// A kill at a write or a sync leaves what one at the next call does.
		if !strings.Contains(target, "report.json") && operation != "write" && operation != "sync" {
			moment--
		}
		if *reached = moment < 0; *reached {
			return syscall.EIO
		}
		return nil
	}
	return reached
}

func TestAFailedChangeIsUndoneAsAWhole(t *testing.T) {
	m := newMachine(t.TempDir())
	m.sysctls["net.x"], m.services["auditd"] = "1", host.ServiceStatus{Running: true, Enabled: true}
	m.put(t, "/etc/image", "the image's", 0o640)
	m.put(t, "/etc/identity", "kubelet's own", 0o600)
	old := m.mustRun(t, wants("a", nil, file("/etc/f", "old", "kubelet"), secretFile("/etc/key", "old key")), kubelet)
	tree, services := m.nodeFiles(), fmt.Sprint(m.services)

	run := m.run(wants("a", nil,
		file("/etc/f", "new", "kubelet"), file("/etc/image", "ours"), file("/opt/new/f", "new"),
		resource.File{Path: "/etc/identity", Absent: true},
		resource.File{Path: "/etc/token", Content: []byte("t0ken"), Mode: 0o600, HandOver: true},
		resource.Sysctl{Key: "net.x", Value: "2"},
		resource.Service{Name: "auditd", State: resource.Disabled}, resource.Service{Name: "monitor"},
	), kubelet, wants("hook", []string{"kubelet"}, hookFails))

	equal(t, "outcome", []any{run.ExitCode, run.RolledBack, run.Revision}, []any{fault.Hook, true, old.Revision})
	equal(t, "the tried revision is another", run.TriedRevision != "" && run.TriedRevision != old.Revision, true)
	equal(t, "tree", m.nodeFiles(), tree)
	equal(t, "what kubelet read", m.seen["kubelet"]["/etc/f"], "0644 old")
	equal(t, "sysctl", m.sysctls["net.x"], "1")
	equal(t, "the new service", m.services["monitor"], host.ServiceStatus{})
	delete(m.services, "monitor")
	equal(t, "services", fmt.Sprint(m.services), services)
	equal(t, "copies", append(m.holders("t0ken"), m.holders("kubelet's own")...), []string{"/etc/identity"})
}

func TestAnInterruptedChangeEndsAsTheOldRevisionOrTheNew(t *testing.T) {
	good := kubeletGraph("good", 0)
	unreadable := func(context.Context, host.View, store.Source) (agent.Graph, error) {
		return agent.Graph{}, fault.New(fault.Usage, "the config is invalid")
	}
	for name, test := range map[string]struct {
		setting string
		next    func(*machine, agent.Options)
		want    []string
	}{
		"a good change, then the daemon": {"better", func(_ *machine, options agent.Options) {
			agent.Follow(t.Context(), t.Context(), options, false)
		}, []string{"better"}},
		"a fatal change, then the daemon": {"fatal", func(_ *machine, options agent.Options) {
			agent.Follow(t.Context(), t.Context(), options, false)
		}, []string{"good"}},
		"a fatal change, then a run": {"fatal", func(_ *machine, options agent.Options) {
			agent.Run(t.Context(), options)
		}, []string{"good"}},
		"a change, then the daemon with no valid config": {"better", func(_ *machine, options agent.Options) {
			options.Load = unreadable
			agent.Follow(t.Context(), t.Context(), options, false)
		}, []string{"good", "better"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for moment, reached := 0, new(true); *reached; moment++ {
				m, steps := newMachine(t.TempDir()), kubeletGraph(test.setting, fault.KubeletStart)
				m.mustRun(t, good...)
				reached = m.killAt(moment)
				m.run(steps...)
				m.before = nil
				if m.seen["kubelet"]["/etc/flags"] == "0644 fatal" {
					m.services["kubelet"] = host.ServiceStatus{Enabled: true}
				}
				test.next(m, m.options(steps...))
				got := strings.TrimPrefix(m.tree()["/etc/flags"], "0644 ")
				contains(t, strings.Join(test.want, " "), got)
				equal(t, fmt.Sprint("after a kill at ", moment),
					[]any{m.tree()["/etc/later"], m.seen["kubelet"]["/etc/flags"], m.services["kubelet"].Running},
					[]any{"0644 " + got, "0644 " + got, true})
			}
		})
	}
}

func TestASignalUndoesTheChangeAndTheDaemonTriesAgain(t *testing.T) {
	m := newMachine(t.TempDir())
	m.mustRun(t, wants("a", nil, file("/etc/f", "old", "kubelet")), kubelet)
	ctx, cancel := context.WithCancelCause(t.Context())
	signal := resource.Check{Name: "ready", Run: func(ctx context.Context) error {
		cancel(fault.New(143, "terminated"))
		return ctx.Err()
	}}
	steps := []resource.Step{
		wants("a", nil, file("/etc/f", "new", "kubelet")), kubelet, wants("b", []string{"kubelet"}, signal),
	}
	run := agent.Run(ctx, m.options(steps...))
	equal(t, "outcome", []any{run.ExitCode, run.RolledBack, m.seen["kubelet"]["/etc/f"]}, []any{143, true, "0644 old"})
	m.follow(t, steps...)
	equal(t, "after the daemon", m.seen["kubelet"]["/etc/f"], "0644 new")
}

func TestARunThatCannotRecordItselfFails(t *testing.T) {
	m := newMachine(t.TempDir())
	m.mustRun(t, wants("a", nil, file("/etc/f", "old")), wants("b", nil))
	for _, allowed := range []int{0, 1} {
		m.before = func(operation, target string) error {
			if operation == "rename" && strings.HasSuffix(target, "revisions.json") {
				if allowed--; allowed < 0 {
					return syscall.ENOSPC
				}
			}
			return nil
		}
		run := m.runOnly(store.Selection{Only: []string{"a"}}, wants("a", nil, file("/etc/f", "new")), wants("b", nil))
		equal(t, "exit code", run.ExitCode, fault.Disk)
	}
}

func TestARotationOutlastsARollbackAndRevivesNothing(t *testing.T) {
	graph := func(setting, secret string) []resource.Step {
		return append(kubeletGraph(setting, fault.KubeletStart), wants("secret", nil, secretFile("/etc/secret", secret)))
	}
	for name, rollBack := range map[string]func(m *machine) []resource.Step{
		"by hand": func(m *machine) []resource.Step {
			m.mustRun(t, graph("bad", "secret-2")...)
			m.options(graph("good", "secret-2")...)
			equal(t, "rollback", agent.Rollback(t.Context(), m.options(), "").Error, "")
			return graph("bad", "secret-3")
		},
		"by itself": func(m *machine) []resource.Step {
			m.options(graph("good", "secret-2")...)
			equal(t, "rolled back", m.run(graph("fatal", "secret-2")...).RolledBack, true)
			return graph("fatal", "secret-3")
		},
	} {
		m := newMachine(t.TempDir())
		m.mustRun(t, graph("good", "secret-1")...)
		rotated := rollBack(m)
		files := func() []string { return []string{m.seen["kubelet"]["/etc/flags"], m.tree()["/etc/secret"]} }
		equal(t, name, files(), []string{"0644 good", "0600 secret-2"})

		m.options(graph("good", "secret-3")...)
		contains(t, m.follow(t, rotated...).Refused, "is not tried again")
		equal(t, name+", then a rotation", files(), []string{"0644 good", "0600 secret-3"})
		equal(t, "old secrets", append(m.holders("secret-1"), m.holders("secret-2")...), nil)
		equal(t, "applied again", m.follow(t, rotated...).Applied, false)
	}
}

func TestARotationThatBreaksAServiceIsUndoneAndNotRepeated(t *testing.T) {
	m := newMachine(t.TempDir())
	graph := func(key string) []resource.Step {
		healthy := resource.Check{Name: "healthy", Run: func(context.Context) error {
			if key == "bad key" {
				return fault.New(fault.KubeletStart, "kubelet is down")
			}
			return nil
		}}
		return []resource.Step{
			wants("a", nil, secretFile("/etc/key", key, "kubelet")),
			wants("kubelet", []string{"a"}, resource.Service{Name: "kubelet"}, healthy),
		}
	}
	m.mustRun(t, graph("first key")...)
	equal(t, "rolled back", m.follow(t, graph("bad key")...).Report.RolledBack, true)
	again := m.follow(t, graph("bad key")...)
	equal(t, "applied, key", []any{again.Applied, m.seen["kubelet"]["/etc/key"]}, []any{false, "0600 first key"})
	m.follow(t, graph("third key")...)
	equal(t, "key", m.seen["kubelet"]["/etc/key"], "0600 third key")
}

func TestARollbackThatBreaksAServiceIsUndone(t *testing.T) {
	m := newMachine(t.TempDir())
	m.mustRun(t, kubeletGraph("old", 0)...)
	now := m.mustRun(t, kubeletGraph("new", 0)...)
	m.before = func(operation, _ string) error {
		if operation == "start" && m.tree()["/etc/flags"] == "0644 old" {
			return errors.New("an unknown flag")
		}
		return nil
	}
	run := agent.Rollback(t.Context(), m.options(), "")
	equal(t, "outcome", []any{run.ExitCode, run.Revision}, []any{fault.ServiceStart, now.Revision})
	equal(t, "files", []any{m.seen["kubelet"]["/etc/flags"], m.tree()["/etc/later"]}, []any{"0644 new", "0644 new"})
	equal(t, "the daemon", m.follow(t, kubeletGraph("new", 0)...).Refused, "")
}

func TestAStuckRunGivesWay(t *testing.T) {
	version := func(content string) resource.Step { return wants("a", nil, file("/etc/f", content)) }
	for want, next := range map[string]func(*machine) report.Run{
		"0644 newer":        func(m *machine) report.Run { return m.run(version("newer")) },
		"0644 old":          func(m *machine) report.Run { return agent.Rollback(t.Context(), m.options(), "") },
		"0644 the daemon's": func(m *machine) report.Run { return m.follow(t, version("the daemon's")).Report },
		"": func(m *machine) report.Run {
			return agent.Reset(t.Context(), m.options(), func(host.View) []resource.Step { return nil })
		},
	} {
		m, stuck, ended := newMachine(t.TempDir()), make(chan struct{}), make(chan report.Run)
		m.mustRun(t, version("older"))
		m.mustRun(t, version("old"))
		forever := resource.Action{Name: "hook", Run: func(ctx context.Context) error {
			close(stuck)
			<-ctx.Done()
			return ctx.Err()
		}}
		go func() { ended <- m.run(version("stuck"), wants("hook", []string{"a"}, forever)) }()
		<-stuck
		equal(t, "the next command's error", next(m).Error, "")
		equal(t, "the stuck run's exit code", (<-ended).ExitCode, fault.Interrupted)
		equal(t, "file", m.tree()["/etc/f"], want)
	}
}

func TestARefresherFollowsEveryWriteAndRemoval(t *testing.T) {
	m := newMachine(t.TempDir())
	var bundles []string
	with := func(steps ...resource.Step) agent.Options {
		options := m.options(steps...)
		options.Refreshers = map[string]resource.Action{"cas": {Name: "rebuild", Run: func(context.Context) error {
			bundles = append(bundles, "<"+m.tree()["/etc/ca"]+">")
			return nil
		}}}
		return options
	}
	trusted := wants("cas", nil, file("/etc/ca", "ca"))
	agent.Run(t.Context(), with(trusted))
	agent.Run(t.Context(), with(trusted))
	agent.Run(t.Context(), with(wants("cas", nil)))
	agent.Rollback(t.Context(), with(), "")
	agent.Reset(t.Context(), with(), func(host.View) []resource.Step { return nil })
	equal(t, "what it found each time", bundles, []string{"<0644 ca>", "<>", "<0644 ca>", "<>"})
}

func TestOneObstacleHidesNoOtherDrift(t *testing.T) {
	m := newMachine(t.TempDir())
	m.mustRun(t, wants("a", nil, file("/etc/ca", "ca", "kubelet"), file("/etc/beside", "1")),
		wants("b", []string{"a"}, file("/etc/flags", "1", "kubelet"), resource.Service{Name: "kubelet"}))
	must.Succeed(t, errors.Join(os.Remove(m.root+"/etc/ca"), os.Mkdir(m.root+"/etc/ca", 0o755)))
	m.put(t, "/etc/beside", "edited", 0o644)
	m.put(t, "/etc/flags", "edited", 0o644)
	_, err := agent.Drift(t.Context(), m.options())
	contains(t, fmt.Sprint(err), "/etc/ca is a directory")
	equal(t, "files", []any{m.tree()["/etc/beside"], m.tree()["/etc/flags"]}, []any{"0644 1", "0644 1"})
	equal(t, "starts while a file is missing", m.starts["kubelet"], 1)
}

func TestTheLoserOfTheFirstRaceLeavesTheWinnersReport(t *testing.T) {
	step := wants("a", nil, file("/etc/f", "1"))
	byDaemon := func(m *machine) { agent.Follow(t.Context(), t.Context(), m.options(step), true) }
	byRun := func(m *machine) { m.run(step) }
	for _, order := range [][]func(*machine){{byDaemon, byRun}, {byRun, byDaemon}} {
		m := newMachine(t.TempDir())
		order[0](m)
		order[1](m)
		equal(t, "changes", changes(must.Value(report.Last(m.host().View()))), []string{"create /etc/f"})
	}
}
