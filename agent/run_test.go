//go:build linux

package agent_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"azure-node-agent/agent"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/retry"
	"azure-node-agent/agent/secret"
	"azure-node-agent/agent/store"
)

func failing(name string, err error) resource.Step {
	return plans(name, nil, func(context.Context) (resource.Plan, error) { return resource.Plan{}, err })
}

func TestAStepWaitsOnlyForWhatItNeeds(t *testing.T) {
	// slow can end only after a step two levels deep has, so waves or a sequence would hang.
	deep := make(chan struct{})
	run := newMachine(t.TempDir()).mustRun(t,
		wants("last", []string{"slow"}),
		plans("slow", nil, func(context.Context) (resource.Plan, error) { <-deep; return resource.Plan{}, nil }),
		wants("quick", nil),
		plans("deep", []string{"quick"}, func(context.Context) (resource.Plan, error) {
			close(deep)
			return resource.Skip("why"), nil
		}),
	)
	equal(t, "steps", statuses(run), []string{"slow unchanged", "last unchanged", "quick unchanged", "deep skipped"})
}

func TestAFailureBlocksOnlyTheStepsThatNeedIt(t *testing.T) {
	run := newMachine(t.TempDir()).run(
		failing("a", fault.New(fault.KubeletStart, "it broke").Fix("mend it")),
		wants("b", []string{"a"}), wants("c", []string{"b"}), wants("d", nil, file("/etc/d", "d")),
	)
	equal(t, "steps", statuses(run), []string{"a failed", "b blocked", "c blocked", "d changed"})
	equal(t, "reason", run.Steps[2].Reason, "needs a, which failed")
	equal(t, "outcome", []string{run.FailedStep, run.Error, run.Remedy}, []string{"a", "it broke", "mend it"})
	equal(t, "exit code", run.ExitCode, 34)
}

func TestABadGraphIsRefused(t *testing.T) {
	for want, steps := range map[string][]resource.Step{
		"cycle: a needs b needs a":             {wants("a", []string{"b"}), wants("b", []string{"a"})},
		"needs x, which does not exist":        {wants("a", []string{"x"})},
		"two steps are named a":                {wants("a", nil), wants("a", nil)},
		"/etc/f has two owners: steps a and b": {wants("a", nil, file("/etc/f", "1")), wants("b", nil, file("/etc/f", "2"))},
		"not a clean, absolute path":           {wants("a", nil, file("/etc/../f", "1"))},
	} {
		run := newMachine(t.TempDir()).run(steps...)
		contains(t, run.Error, want)
		equal(t, want, run.ExitCode, fault.Usage)
	}
}

func TestEveryExitLeavesAReport(t *testing.T) {
	hang := make(chan struct{})
	defer close(hang)
	for name, test := range map[string]struct {
		load    error
		plan    func(ctx context.Context, signal func()) error
		timeout time.Duration
		code    fault.Code
		says    string
	}{
		"bad config": {load: fault.New(fault.Usage, "no such file"), code: fault.Usage, says: "no such file"},
		"panic":      {plan: func(context.Context, func()) error { panic("oops") }, code: 1, says: "panic: oops"},
		"signal": {plan: func(ctx context.Context, signal func()) error {
			signal()
			return fault.New(fault.IMDS, "%w", ctx.Err())
		}, code: 143, says: "terminated"},
		"a step that ignores the deadline": {
			plan:    func(context.Context, func()) error { <-hang; return nil },
			timeout: 200 * time.Millisecond, code: fault.Deadline, says: "deadline",
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t.TempDir())
			ctx, cancel := context.WithCancelCause(t.Context())
			defer cancel(nil)
			if test.timeout > 0 {
				var stop func()
				ctx, stop = context.WithTimeout(ctx, test.timeout)
				defer stop()
			}
			options := m.options(plans("a", nil, func(ctx context.Context) (resource.Plan, error) {
				return resource.Plan{}, test.plan(ctx, func() { cancel(fault.New(143, "terminated")) })
			}))
			if test.load != nil {
				options.Load = func(context.Context, host.View, store.Source) (agent.Graph, error) {
					return agent.Graph{}, test.load
				}
			}
			agent.Run(ctx, options)

			saved, err := report.Last(m.host().View())
			equal(t, "error", err, nil)
			equal(t, "result", saved.Result, report.ResultFailed)
			equal(t, "exit code", saved.ExitCode, test.code)
			contains(t, saved.Error, test.says)
		})
	}
}

func TestTheReportNamesAStepBeforeItChangesAnything(t *testing.T) {
	m, killed := newMachine(t.TempDir()), newMachine(t.TempDir())
	var during report.Run
	m.mustRun(t, wants("a", nil), wants("b", []string{"a"}, resource.Action{Name: "b", Run: func(context.Context) error {
		during, _ = report.Last(m.host().View())
		content, err := os.ReadFile(filepath.Join(m.root, stateDir, "report.json"))
		killed.put(t, stateDir+"/report.json", string(content), 0o600)
		return err
	}}), wants("c", []string{"b"}))
	equal(t, "result", during.Result, report.ResultRunning)
	equal(t, "steps", statuses(during), []string{"a unchanged", "b running", "c pending"})

	// The same file with nobody holding the lock is what a kill leaves.
	after, err := report.Last(killed.host().View())
	equal(t, "error", err, nil)
	equal(t, "steps", statuses(after), []string{"a unchanged", "b failed", "c blocked"})
	equal(t, "exit code", after.ExitCode, fault.Interrupted)
}

func TestTheReportNamesAStepThatTakesLongToPlan(t *testing.T) {
	m := newMachine(t.TempDir())
	m.mustRun(t, plans("a", nil, func(ctx context.Context) (resource.Plan, error) {
		schedule := retry.Schedule{First: time.Millisecond, Longest: time.Second, Timeout: time.Minute}
		return resource.Plan{}, retry.Do(ctx, schedule, func(context.Context) error {
			if during, _ := report.Last(m.host().View()); !slices.Equal(statuses(during), []string{"a running"}) {
				return fmt.Errorf("the report has %q", statuses(during))
			}
			return nil
		})
	}))
}

func TestOneRunAtATime(t *testing.T) {
	m := newMachine(t.TempDir())
	var second report.Run
	third := make(chan report.Run)
	m.mustRun(t, plans("a", nil, func(ctx context.Context) (resource.Plan, error) {
		go func() { third <- m.run(wants("a", nil, file("/etc/f", "1"))) }()
		ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		defer cancel()
		second = agent.Run(ctx, m.options(wants("a", nil, file("/etc/other", "1"))))
		return resource.Want(file("/etc/f", "1")), nil
	}))
	equal(t, "a run that gives up", second.ExitCode, fault.Locked)
	equal(t, "a run that waits", statuses(<-third), []string{"a unchanged"})
	equal(t, "its file", m.tree()["/etc/other"], "")
}

func TestNoSecretReachesTheReport(t *testing.T) {
	const planted, unknown = `pl"anted-secret`, "a-secret-the-agent-never-saw"
	secret.New(planted)
	m := newMachine(t.TempDir())
	m.put(t, "/etc/was-private", unknown, 0o600)
	m.put(t, "/etc/becomes-private", unknown, 0o644)
	run := m.run(
		wants("a", nil, file("/etc/public", "password="+planted), file("/etc/was-private", "new"),
			resource.File{Path: "/etc/becomes-private", Content: []byte(unknown + "2"), Mode: 0o600}),
		failing("b", errors.New("the server said "+planted)),
	)
	contains(t, run.Steps[0].Changes[0].Diff, "+password=(secret)")
	equal(t, "error", run.Error, "the server said (secret)")
	encoded, err := json.Marshal(run)
	equal(t, "error", err, nil)
	shown := newMachine(t.TempDir())
	shown.put(t, "/returned", string(encoded), 0o600)
	shown.put(t, "/saved", m.tree()[stateDir+"/report.json"], 0o600)
	equal(t, "leaks", append(shown.holders("anted-secret"), shown.holders(unknown)...), nil)
}

func TestSystemResourcesAreChangedOnce(t *testing.T) {
	m := newMachine(t.TempDir())
	m.users["admin"] = host.Account{Expires: true}
	m.services["unwanted"] = host.ServiceStatus{Running: true, Enabled: true}
	runs, checks := 0, 0
	step := func(definition string) resource.Step {
		return wants("a", nil,
			resource.KernelModule{Name: "overlay"}, resource.Sysctl{Key: "net.range", Value: "1 2"},
			resource.User{Name: "etcd", System: true},
			resource.User{Name: "admin", Groups: []string{"docker"}, NeverExpires: true},
			resource.Service{Name: "kubelet"}, resource.Service{Name: "unwanted", State: resource.Disabled},
			resource.Service{Name: "idle", State: resource.Refreshed},
			resource.Action{Name: "hook", Once: definition, Run: func(context.Context) error { runs++; return nil }},
			resource.Check{Name: "health", Run: func(context.Context) error { checks++; return nil }},
		)
	}
	want := []string{
		"load overlay", "set net.range", "create etcd", "update admin", "update admin",
		"start kubelet", "enable kubelet", "stop unwanted", "disable unwanted", "run hook",
	}
	dry := m.options(step("v1"))
	dry.DryRun = true
	equal(t, "dry run", changes(agent.Run(t.Context(), dry)), want)

	offline := m.options(step("v1"))
	offline.Host.System = nil
	contains(t, agent.Run(t.Context(), offline).Steps[0].Reason,
		"not touched under --root: module overlay, sysctl net.range")
	equal(t, "actions and checks so far", []int{runs, checks}, []int{0, 0})

	equal(t, "first run", changes(m.mustRun(t, step("v1"))), want)
	equal(t, "second run", changes(m.mustRun(t, step("v1"))), nil)
	equal(t, "new definition", changes(m.mustRun(t, step("v2"))), []string{"run hook"})
	equal(t, "actions and checks", []int{runs, checks}, []int{2, 3})
}

func TestAServiceThatWillNotStartIsQuoted(t *testing.T) {
	m := newMachine(t.TempDir())
	m.before = func(operation, _ string) error {
		if operation == "start" {
			return errors.New("job failed")
		}
		return nil
	}
	run := m.run(wants("a", nil, resource.Service{Name: "etcd", Code: fault.EtcdStart}))
	equal(t, "error", run.Error, "cannot start etcd: job failed: the service's last words")
	equal(t, "exit code", run.ExitCode, 14)
}
