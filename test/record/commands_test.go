//go:build linux

package record

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/google/go-cmp/cmp"

	"azure-node-agent/agent"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/store"
	"azure-node-agent/steps"
	"azure-node-agent/test/must"
)

// outcome is how a command ended.
type outcome struct {
	report.Run
	killed bool
	// The daemon may refuse a config that was rolled back, or find nothing new in it.
	refused, idle bool
}

func (o outcome) succeeded() bool { return !o.killed && o.Result == report.ResultSucceeded }

// play does one step, and checks all that must hold after it. It reports whether the command was killed.
func (m *model) play(s step) (killed bool) {
	m.t.Helper()
	m.t.Logf("%v", s)
	switch {
	case s.Config != nil:
		m.configure(*s.Config)
	case s.Rotate:
		m.rotate()
	case s.Edit != nil:
		m.edit(*s.Edit)
	case s.Damage != nil:
		m.damage(*s.Damage)
	}
	if s.Command == "" {
		return false
	}
	m.forgotCloud = m.forgotCloud || m.config.Cloud == ""
	before, inTheWay, target := m.disk, m.mayBeInTheWay(), m.rollbackTarget(s)
	m.node.log.Reset()
	var predicted *report.Run
	if s.Command != follow && s.KillAt == 0 && !s.NoDryRun {
		predicted = new(m.execute(s, target, true).Run)
		if m.node.changes > 0 {
			m.t.Fatalf("the dry run changed the node")
		}
	}
	result := m.execute(s, target, false)
	m.t.Logf("  killed: %t, on %s: %s", result.killed, result.Revision, result.Outcome())
	m.disk = readTree(m.node.root)

	said := m.node.log.String() + string(must.Value(json.Marshal([]any{predicted, result.Run})))
	m.checkNothingLost(before)
	if saved := stateDir + "/report.json"; m.disk[saved] != before[saved] {
		said += m.disk[saved].Content
	}
	m.checkNothingLeaked(before, said)
	if !result.killed {
		m.checkEditsAreNamed(before, string(must.Value(json.Marshal(result.Run))))
	}
	if predicted != nil {
		m.checkPrediction(*predicted, result.Run)
	}
	m.judge(s, target, result, inTheWay)
	m.unannounced, m.hasOrphans = false, m.hasOrphans || m.forgetful && (s.Command == run || s.Command == follow)
	return result.killed
}

func (m *model) rollbackTarget(s step) string {
	if names := slices.Sorted(maps.Keys(m.revisions)); s.Command == rollbackTo && len(names) > 0 {
		// The names differ with the pool's keys, so their configs put them in order.
		slices.SortFunc(names, func(a, b string) int {
			return slices.Compare(must.Value(json.Marshal(m.revisions[a])), must.Value(json.Marshal(m.revisions[b])))
		})
		return names[s.Revision%len(names)]
	}
	return ""
}

func (m *model) execute(s step, target string, dryRun bool) (result outcome) {
	ctx, options := context.Background(), m.node.newProcess(store.Selection{Only: s.Only, Skip: s.Skip}, s.KillAt)
	options.DryRun = dryRun
	switch s.Command {
	case run:
		result.Run = agent.Run(ctx, options)
	case follow:
		followed := agent.Follow(ctx, ctx, m.node.asDaemon(options), false)
		result.Run, result.refused, result.idle = followed.Report, followed.Refused != "", !followed.Applied
	case repair:
		changes, err := agent.Drift(ctx, options)
		result.Run = report.NewRecorder(dryRun, nil).Finish(err)
		result.Steps = []report.Step{{Changes: changes}}
	case rollback, rollbackTo:
		result.Run = agent.Rollback(ctx, options, target)
	case reset:
		result.Run = agent.Reset(ctx, options, m.node.modelSteps(steps.Reset))
	}
	result.killed = m.node.killed()
	return result
}

// checkPrediction lets a run fail only where the running system has the last word.
func (m *model) checkPrediction(dry, actual report.Run) {
	m.t.Helper()
	live := []fault.Code{fault.KubeletStart, fault.ServiceStart, fault.Sysctl}
	if slices.Contains(live, actual.ExitCode) {
		return
	}
	if dry.ExitCode != actual.ExitCode {
		m.t.Fatalf("the dry run %s, but the run %s", dry.Outcome(), actual.Outcome())
	}
	if diff := cmp.Diff(dry.Changes(), actual.Changes()); diff != "" && actual.ExitCode == fault.OK && !*concurrent {
		m.t.Fatalf("the changes differ (-dry run +run):\n%s", diff)
	}
}

// judge says where the command must have left the node.
func (m *model) judge(s step, target string, result outcome, inTheWay bool) {
	m.t.Helper()
	lastTwo, wasSettled := m.lastTwo, m.settled
	m.lastTwo, m.settled = nil, false
	if (inTheWay || m.forgetful) && !result.succeeded() {
		// The way back may be barred as well.
		m.on = nil
	}
	switch s.Command {
	case run, follow:
		m.judgeChange(s, result, inTheWay, lastTwo)
	case rollback, rollbackTo:
		if target == "" && len(lastTwo) == 2 {
			target = lastTwo[0]
		}
		m.judgeRollback(target, result)
	case repair:
		m.lastTwo, m.settled = lastTwo, wasSettled && !result.killed
		if result.succeeded() && wasSettled && m.on != nil {
			m.mustBeRepaired()
		} else if wasSettled && !result.succeeded() && !result.killed && !inTheWay && m.on != nil {
			m.t.Fatalf("the repair %s", result.Outcome())
		}
	case reset:
		m.on, m.selective = nil, true
		if result.succeeded() {
			m.checkReset()
		} else if !result.killed && (!m.forgetful || result.ExitCode != fault.State) {
			m.t.Fatalf("the reset %s", result.Outcome())
		}
	}
}

// mustBeRepaired takes no drift for an excuse in the files that every config has.
func (m *model) mustBeRepaired() {
	m.t.Helper()
	delete(m.drifted, kubeletFlags)
	delete(m.drifted, kubeletConfig)
	m.mustBeOn(m.on...)
}

func (m *model) judgeChange(s step, result outcome, inTheWay bool, lastTwo []string) {
	m.t.Helper()
	isPartial, good := s.Only != nil || s.Skip != nil, m.config.Flaw == ""
	if s.Command == run && !result.killed {
		m.checkLossIsAnnounced(result.Run)
		m.selective = m.selective && m.config.Flaw == invalid
	}
	if m.selective = m.selective || isPartial; m.selective {
		m.on, m.partial[result.Revision], m.partial[result.TriedRevision] = nil, true, true
		return
	}
	switch {
	case result.succeeded() && !result.refused:
		if !good {
			m.t.Fatalf("a config with %s has succeeded", m.config.Flaw)
		}
		if !result.idle {
			clear(m.drifted)
		}
		m.mustBeOn(m.config)
		m.checkSecretsAreCurrent(s.Command == follow)
		if m.settled = true; s.Command == run {
			m.revisions[result.Revision], m.partial[result.Revision] = m.config, false
			m.lastTwo = slices.Compact(append(lastTwo, result.Revision))
			m.lastTwo = m.lastTwo[max(0, len(m.lastTwo)-2):]
		}
	case result.killed:
		if good && m.on != nil {
			m.on = append(m.on, m.config)
		}
	case good && !inTheWay && !result.refused:
		m.t.Fatalf("a good config %s", result.Outcome())
	case m.on != nil:
		m.mustBeOn(m.on...)
	}
}

func (m *model) judgeRollback(target string, result outcome) {
	m.t.Helper()
	s, known := m.revisions[result.Revision]
	switch {
	case result.killed && m.on != nil && target != "" && !m.partial[target]:
		m.on = append(m.on, m.revisions[target])
	case !result.succeeded():
		if result.killed {
			m.on = nil
		}
	case target != "" && result.Revision != target:
		m.t.Fatalf("the rollback went to %s, not to %s", result.Revision, target)
	case known && !m.partial[result.Revision]:
		clear(m.drifted)
		m.mustBeOn(s)
		m.settled = true
	default:
		m.on = nil
	}
}
