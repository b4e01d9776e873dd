//go:build linux

package agent_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"azure-node-agent/agent"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/resource"
)

func withEffects(step resource.Step, effects ...resource.Effect) resource.Step {
	step.Effects = effects
	return step
}

func answering(name string, answer error) resource.Effect {
	return resource.Effect{Name: name, Check: func(context.Context) error { return answer }}
}

func results(checks []report.Check) (all []string) {
	for _, check := range checks {
		all = append(all, check.Name+" "+string(check.Result))
	}
	return all
}

func TestAChangeThatIsNotInEffectIsUndoneAndMarksNoSuccess(t *testing.T) {
	m := newMachine(t.TempDir())
	m.mustRun(t, wants("a", nil, file("/etc/f", "old", "kubelet")), kubelet)
	ignored := answering("read", errors.New("the setting is ignored"))
	// Were the check in kubelet's way, it would wait for ever.
	ignored.After = "kubelet"
	marker := wants("marker", []string{"kubelet"}, file("/etc/marker", "success"))
	marker.NeedsEffects = true

	run := m.run(withEffects(wants("a", nil, file("/etc/f", "new", "kubelet")), ignored), kubelet, marker)
	equal(t, "outcome", []any{run.ExitCode, run.FailedStep, run.RolledBack}, []any{fault.NotInEffect, "a", true})
	equal(t, "steps", statuses(run), []string{"a failed", "kubelet changed", "marker blocked", "rollback changed"})
	equal(t, "what kubelet read", m.seen["kubelet"]["/etc/f"], "0644 old")
}

func TestARunAndStatusShareTheChecks(t *testing.T) {
	m, asked := newMachine(t.TempDir()), 0
	advisory, costly := answering("advisory", errors.New("a firewall")), answering("costly", nil)
	advisory.Advisory, costly.Costly = true, true
	late := resource.Effect{Name: "late", Wait: time.Minute, Check: func(context.Context) error {
		if asked++; asked < 3 {
			return errors.New("not yet")
		}
		return nil
	}}
	step := withEffects(wants("a", nil, file("/etc/f", "1")), late, advisory,
		answering("away", resource.Unchecked("no server")), answering("other", resource.ErrNotApplicable), costly)
	usual := []string{"late in-effect", "advisory not-in-effect", "away unchecked"}
	all := append(slices.Clone(usual), "costly in-effect")

	dry := m.options(step)
	dry.DryRun = true
	equal(t, "a dry run", results(agent.Run(t.Context(), dry).Checks), nil)
	equal(t, "a change", results(m.mustRun(t, step).Checks), all)
	equal(t, "no change", results(m.mustRun(t, step).Checks), usual)
	equal(t, "status", results(agent.Verify(t.Context(), m.options(), false)), usual)
	equal(t, "doctor", results(agent.Verify(t.Context(), m.options(), true)), all)
}

func TestACostlyCheckIsRepeatedUntilARunHasPassedIt(t *testing.T) {
	m, costly := newMachine(t.TempDir()), answering("costly", errors.New("no pod starts"))
	costly.Costly = true
	for range 2 {
		run := m.run(withEffects(wants("a", nil, file("/etc/f", "1")), costly))
		equal(t, "exit code", run.ExitCode, fault.NotInEffect)
	}
}
