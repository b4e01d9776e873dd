//go:build linux

package agent_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"azure-node-agent/agent"
	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/load"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/store"
)

// kubeletGraph fails its kubelet step with the code if the setting is "fatal".
func kubeletGraph(setting string, code fault.Code) []resource.Step {
	check := resource.Check{Name: "healthy", Run: func(context.Context) error {
		if setting == "fatal" {
			return fault.New(code, "kubelet is down")
		}
		return nil
	}}
	return []resource.Step{
		wants("flags", nil, file("/etc/flags", setting, "kubelet")),
		wants("kubelet", []string{"flags"}, resource.Service{Name: "kubelet", State: resource.Running}, check),
		wants("later", []string{"kubelet"}, file("/etc/later", setting)),
	}
}

func (m *machine) follow(t *testing.T, steps ...resource.Step) agent.Outcome {
	t.Helper()
	return agent.Follow(t.Context(), t.Context(), m.options(steps...), false)
}

func TestAChangeThatKillsKubeletIsRolledBackOnce(t *testing.T) {
	t.Parallel()
	m := newMachine(t.TempDir())
	good, fatal := kubeletGraph("good", 0), kubeletGraph("fatal", fault.ServiceStart)
	m.mustRun(t, good...)

	run := m.follow(t, fatal...).Report
	equal(t, "outcome", []any{run.ExitCode, run.FailedStep, run.RolledBack}, []any{fault.ServiceStart, "kubelet", true})
	equal(t, "what kubelet read", m.seen["kubelet"]["/etc/flags"], "0644 good")

	again := m.follow(t, fatal...)
	contains(t, again.Refused, "is not tried again")
	equal(t, "applied, starts", []any{again.Applied, m.starts["kubelet"]}, []any{false, 3})

	// Taking the change back clears the failure, and restarts nothing.
	equal(t, "applied", m.follow(t, good...).Applied, true)
	last, err := report.Last(m.host().View())
	equal(t, "result, error, starts", []any{last.Result, err, m.starts["kubelet"]}, []any{report.ResultSucceeded, nil, 3})
	equal(t, "applied again", m.follow(t, good...).Applied, false)
}

func TestFailuresThatAreLeftInPlace(t *testing.T) {
	for name, test := range map[string]struct {
		provisioned bool
		code        fault.Code
	}{
		"a first boot":         {false, fault.ServiceStart},
		"an API server outage": {true, fault.APIServerConnect},
	} {
		m := newMachine(t.TempDir())
		if test.provisioned {
			m.mustRun(t, kubeletGraph("good", 0)...)
		}
		for range 2 {
			outcome := m.follow(t, kubeletGraph("fatal", test.code)...)
			equal(t, name, []any{outcome.Applied, outcome.Report.ExitCode, outcome.Report.RolledBack, m.tree()["/etc/flags"]},
				[]any{true, test.code, false, "0644 fatal"})
		}
	}
}

func TestFollowStandsDownForWhatComesDuringItsDryRun(t *testing.T) {
	for want, meanwhile := range map[string]func(*machine){
		"0644 old":       func(m *machine) { agent.Rollback(t.Context(), m.options(), "") },
		"0644 the run's": func(m *machine) { m.run(wants("a", nil, file("/etc/f", "the run's"))) },
	} {
		m := newMachine(t.TempDir())
		m.mustRun(t, wants("a", nil, file("/etc/f", "old")))
		step := wants("a", nil, file("/etc/f", "new"))
		m.mustRun(t, step)
		options, once := m.options(), sync.OnceFunc(func() { meanwhile(m) })
		options.Load = func(context.Context, host.View, store.Source) (agent.Graph, error) {
			once()
			return graphOf([]resource.Step{step}, store.Selection{}), nil
		}
		outcome := agent.Follow(t.Context(), t.Context(), options, true)
		equal(t, "applied, file", []any{outcome.Applied, m.tree()["/etc/f"]}, []any{false, want})
	}
}

func TestHistoryIsBounded(t *testing.T) {
	m := newMachine(t.TempDir())
	for i := range 8 {
		m.mustRun(t, wants("a", nil, file("/etc/f", fmt.Sprint("version-", i))))
	}
	equal(t, "holders of a dropped version", m.holders("version-2"), nil)
	for _, want := range []string{"6 succeeded", "5 succeeded", "4 succeeded", "3 succeeded", "3 failed"} {
		run := agent.Rollback(t.Context(), m.options(), "")
		equal(t, "version and result", strings.TrimPrefix(m.tree()["/etc/f"], "0644 version-")+" "+string(run.Result), want)
	}
}

func TestALostHistoryIsSaidOnce(t *testing.T) {
	m, step := newMachine(t.TempDir()), wants("a", nil, file("/etc/f", "1"))
	m.mustRun(t, step)
	m.put(t, stateDir+"/revisions.json", `{"current": [`, 0o600)
	m.put(t, stateDir+"/revisions.json.copy", "", 0o600)
	contains(t, fmt.Sprint(m.mustRun(t, step).Warnings), "revisions.json is corrupt")
	equal(t, "the next run's warnings", m.mustRun(t, step).Warnings, nil)
}

func TestReleasedHistoryAndOriginAreRead(t *testing.T) {
	m := newMachine(t.TempDir())
	m.sysctls["vm.x"] = "0"
	for name, fixture := range map[string]string{"state.json": "state-v1-daemon.json", "history.json": "history-v1.json"} {
		content, err := os.ReadFile("testdata/" + fixture)
		if err != nil {
			t.Fatal(err)
		}
		m.put(t, stateDir+"/"+name, string(content), 0o600)
	}
	record, err := store.Read(m.host())
	equal(t, "error", err, nil)
	equal(t, "source", record.Source, store.Source{
		Request: load.Request{Configs: []string{"/etc/node.yaml", "imds:"}, IMDSFile: "/etc/imds.json", ByDaemon: true},
		Lost:    "--from-cse", RolledBack: true,
	})
	equal(t, "settings", record.Settings().Daemon,
		config.Daemon{RepairDrift: true, Resync: config.Duration(time.Minute), MetricsFile: "/run/agent.prom"})
	contains(t, m.follow(t, wants("a", nil, file("/etc/f", "rejected"))).Refused, "is not tried again")

	_, err = agent.Drift(t.Context(), m.options())
	equal(t, "error", err, nil)
	equal(t, "files", m.nodeFiles(),
		map[string]string{"/etc": "0755 ", "/etc/dir": "0700 ", "/etc/f": "0644 new", "/etc/binary": "0644 \xff"})
	equal(t, "system", []any{m.modules, m.sysctls, m.starts}, []any{"map[overlay:true]", "map[vm.x:1]", "map[kubelet:1]"})

	m.services["kubelet"] = m.services["other"]
	equal(t, "rollback", agent.Rollback(t.Context(), m.options(), "").Error, "")
	equal(t, "file", m.tree()["/etc/f"], "0644 old")
}

func TestARollbackDoesNotTakeAnOriginalForTheSecretThatItLacks(t *testing.T) {
	m := newMachine(t.TempDir())
	m.put(t, "/etc/key", "the image's", 0o600)
	m.mustRun(t, wants("a", nil, secretFile("/etc/key", "the key")))
	m.mustRun(t, wants("a", nil))
	options := m.options()
	options.LoadRevision = func(context.Context, host.View, store.Source, store.Revision) (agent.Graph, error) {
		return agent.Graph{}, fault.New(fault.KeyVault, "the vault is away")
	}
	contains(t, agent.Rollback(t.Context(), options, "").Error, "needs a secret for /etc/key")
}
