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
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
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

func (m *machine) follow(t *testing.T, steps ...resource.Step) agent.Followed {
	t.Helper()
	return agent.Follow(t.Context(), m.options(steps...), agent.Origin{}, false)
}

func TestAChangeThatKillsKubeletIsRolledBackOnce(t *testing.T) {
	t.Parallel()
	m := newMachine(t.TempDir())
	good, fatal := kubeletGraph("good", 0), kubeletGraph("fatal", fault.ServiceStart)
	m.mustRun(t, good...)

	report := m.follow(t, fatal...).Report
	equal(t, "outcome", []any{report.ExitCode, report.FailedStep, report.RolledBack}, []any{fault.ServiceStart, "kubelet", true})
	equal(t, "what kubelet read", m.seen["kubelet"]["/etc/flags"], "0644 good")

	again := m.follow(t, fatal...)
	contains(t, again.Report.Error, "is not tried again")
	equal(t, "applied, starts", []any{again.Applied, m.starts["kubelet"]}, []any{false, 3})

	// Taking the change back clears the failure, and restarts nothing.
	equal(t, "applied", m.follow(t, good...).Applied, true)
	last, err := agent.LastReport(m.host().View())
	equal(t, "result, error, starts", []any{last.Result, err, m.starts["kubelet"]}, []any{agent.ResultSucceeded, nil, 3})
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

func TestFollowStandsDownForAnotherRun(t *testing.T) {
	m := newMachine(t.TempDir())
	m.mustRun(t, wants("a", nil, file("/etc/f", "the run's")))
	outcome := agent.Follow(t.Context(), m.options(wants("a", nil, file("/etc/f", "stale"))), agent.Origin{Configs: []string{"/earlier"}}, true)
	equal(t, "applied, file", []any{outcome.Applied, m.tree()["/etc/f"]}, []any{false, "0644 the run's"})
}

func TestFollowStandsDownForARollbackDuringItsRehearsal(t *testing.T) {
	m := newMachine(t.TempDir())
	m.mustRun(t, wants("a", nil, file("/etc/f", "old")))
	step := wants("a", nil, file("/etc/f", "new"))
	m.mustRun(t, step)
	options, rollBack := m.options(), sync.OnceFunc(func() { agent.Rollback(t.Context(), m.options()) })
	options.Load = func(context.Context, host.View) (agent.Graph, error) {
		rollBack()
		return agent.Graph{Steps: []resource.Step{step}}, nil
	}
	outcome := agent.Follow(t.Context(), options, agent.Origin{}, true)
	equal(t, "applied, file", []any{outcome.Applied, m.tree()["/etc/f"]}, []any{false, "0644 old"})
}

func TestHistoryIsBounded(t *testing.T) {
	m := newMachine(t.TempDir())
	for i := range 8 {
		m.mustRun(t, wants("a", nil, file("/etc/f", fmt.Sprint("version-", i))))
	}
	equal(t, "holders of a dropped version", m.holders("version-2"), nil)
	for _, want := range []string{"6 succeeded", "5 succeeded", "4 succeeded", "3 succeeded", "3 failed"} {
		report := agent.Rollback(t.Context(), m.options())
		equal(t, "version and result", strings.TrimPrefix(m.tree()["/etc/f"], "0644 version-")+" "+string(report.Result), want)
	}
}

func TestALostHistoryIsSaidOnce(t *testing.T) {
	m, step := newMachine(t.TempDir()), wants("a", nil, file("/etc/f", "1"))
	m.mustRun(t, step)
	m.put(t, stateDir+"/history.json", `{"current": [`, 0o600)
	contains(t, fmt.Sprint(m.mustRun(t, step).Warnings), "history.json is corrupt")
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
	standing, err := agent.ReadStanding(t.Context(), m.options())
	equal(t, "error", err, nil)
	equal(t, "origin", standing.Origin, agent.Origin{
		Configs: []string{"/etc/node.yaml", "imds:"}, IMDSFile: "/etc/imds.json", OneOff: "--from-cse", ByDaemon: true,
		Environment: map[string]string{"SECRET": "ae0bec9e9d33c56354bd612c8a6010840324fc5b9786ce0a18b696b304b09397"},
		Inputs:      []string{"/etc/node.yaml"}, RepairDrift: true, Resync: time.Minute, MetricsFile: "/run/agent.prom",
	})
	contains(t, m.follow(t, wants("a", nil, file("/etc/f", "rejected"))).Report.Error, "is not tried again")

	_, err = agent.Drift(t.Context(), m.options())
	equal(t, "error", err, nil)
	equal(t, "files", m.nodeFiles(), map[string]string{"/etc": "0755 ", "/etc/dir": "0700 ", "/etc/f": "0644 new", "/etc/binary": "0644 \xff"})
	equal(t, "system", []any{m.modules, m.sysctls, m.starts}, []any{"map[overlay:true]", "map[vm.x:1]", "map[kubelet:1]"})

	m.services["kubelet"] = m.services["other"]
	equal(t, "rollback", agent.Rollback(t.Context(), m.options()).Error, "")
	equal(t, "file", m.tree()["/etc/f"], "0644 old")
}
