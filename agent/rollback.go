package agent

import (
	"context"
	"slices"
	"strings"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/store"
)

const (
	stepRollback = "rollback"
	// An undo has its own deadline, because the run's may be what ended the run.
	undoTimeout = 2 * time.Minute
	// A rollback waits this long for IMDS and Key Vault, and then does without them.
	replanTimeout = 15 * time.Second
)

// Rollback returns the node to the named revision. With no name it takes back the latest config: it
// returns to the revision before the one in effect, or to that one if the latest has not succeeded.
// The daemon does not apply the config that it leaves.
func Rollback(ctx context.Context, options Options, name string) report.Run {
	return open(ctx, options, askAlways, func(ctx context.Context, r *run) error {
		target, err := rollbackTarget(&r.record.History, name)
		if err != nil {
			return err
		}
		revision := r.record.Revisions[target]
		if revision, err = r.withTodaysSecrets(ctx, revision); err != nil {
			return err
		}
		r.recorder.KeepOn(r.Host, r.Log)
		_ = r.asRollbackStep(revision.Name, func(step *report.Step) error {
			return r.switchTo(ctx, step, target, revision, r.record.Source.Revision != revision.Name)
		})
		return nil
	})
}

func rollbackTarget(history *store.History, name string) (int, error) {
	if name != "" {
		if i := slices.IndexFunc(history.Revisions, func(r store.Revision) bool { return r.Name == name }); i >= 0 {
			return i, nil
		}
		return 0, fault.New(fault.Usage, "no revision %q is kept", name).Fix("`agent rollback --list` shows those that are")
	}
	target := history.At + 1
	if now, latest := history.InEffect(), history.Source; now != nil && (history.Current().Name != now.Name ||
		!latest.RolledBack && latest.Revision != "" && latest.Revision != now.Name) {
		target = history.At
	}
	// An upgrade of the agent gives the state that it found a successor, though the config is the same.
	if all := history.Revisions; target == history.At+1 && target+1 < len(all) && all[target].Config == "" &&
		all[history.At].Config != "" && all[history.At].Steps.OnlyUpgrades(all[target].Steps) {
		target++
	}
	if target >= len(history.Revisions) {
		return 0, fault.New(fault.Unclassified, "there is no earlier good state to return to")
	}
	return target, nil
}

func (r *run) asRollbackStep(revision string, work func(*report.Step) error) error {
	r.recorder.List(stepRollback)
	r.recorder.Begin(stepRollback)
	started := time.Now()
	step := report.Step{Name: stepRollback, Status: report.StatusUnchanged, Reason: "back to revision " + revision}
	err := work(&step)
	if step.DurationMs = time.Since(started).Milliseconds(); len(step.Changes) > 0 {
		step.Status = report.StatusChanged
	}
	r.recorder.End(step, err)
	return err
}

// withTodaysSecrets plans the revision's config again. If that cannot be done now, its stored
// resources serve, and the files that hold secrets stay as they are.
func (r *run) withTodaysSecrets(ctx context.Context, revision store.Revision) (store.Revision, error) {
	if revision.Config == "" {
		return revision, r.checkStored(revision, nil)
	}
	ctx, cancel := context.WithTimeout(ctx, replanTimeout)
	defer cancel()
	withSecrets := revision
	withSecrets.Secrets = r.record.InEffect().Secrets
	node, latest := r.view(), r.record.Source
	graph, err := await(ctx, r, func() (Graph, error) { return r.LoadRevision(ctx, node, latest, withSecrets) })
	if err == nil {
		desired, rehearsal := rehearse(ctx, r.Options, refreshing, graph)
		if err = rehearsal.Err(); err == nil && rehearsal.Held == "" {
			// The steps that a partial run left out go back to what they had then.
			for _, stored := range revision.Steps {
				isIt := func(step store.Step) bool { return step.Name == stored.Name }
				if revision.LeavesOut(stored.Name) && slices.ContainsFunc(desired, isIt) {
					desired[slices.IndexFunc(desired, isIt)] = stored
				}
			}
			if outside := desired.Unexplained(revision.Steps); outside != nil && r.record.InEffect().Name != revision.Name {
				r.recorder.Warn("these are not as they were, since their content comes from outside the config: " +
					strings.Join(outside, ", "))
			}
			revision.Steps = desired
			_, revision.Secrets = graph.Keep(node)
			return revision, nil
		}
	}
	return revision, r.checkStored(revision, explainStop(ctx, err))
}

// checkStored refuses resources that lack a secret file, unless an outage is the cause and the file is in place.
func (r *run) checkStored(revision store.Revision, cause error) error {
	var left []string
	code := fault.CodeOf(cause)
	for _, file := range revision.Steps.Files() {
		if !file.Keep || file.Secrecy != resource.Secret {
			continue
		}
		// Once the agent has given the path up, what is there is someone else's.
		inPlace := r.paths.entry(file.Path) != nil && r.Host.View().Exists(file.Path)
		if left = append(left, file.Path); !inPlace || code == fault.Usage || code == fault.Disk {
			return fault.New(fault.Unclassified, "revision %s needs a secret for %s that the node no longer holds%s",
				revision.Name, file.Path, because(cause)).Fix("put that config back, and apply it with `agent run`")
		}
	}
	if left != nil {
		r.recorder.Warn("these stay as they are, since no old secret is kept: " + strings.Join(left, ", ") + because(cause))
	}
	return nil
}

func because(cause error) string {
	if cause == nil {
		return ""
	}
	return " (" + cause.Error() + ")"
}

// switchTo makes a revision of the history the one in effect. That too is a whole change.
// With hold, the daemon is not to apply the latest config.
func (r *run) switchTo(ctx context.Context, step *report.Step, index int, revision store.Revision, hold bool) error {
	history := &r.record.History
	before := *history
	// Recorded first, so that after a crash the daemon finishes the rollback, not the change.
	history.At, history.Pending, history.Underway = index, nil, true
	history.Source.RolledBack = hold
	if err := r.record.SaveHistory(); err != nil {
		*history = before
		return err
	}
	revision.Steps = revision.Steps.FilledFrom(before.Desired())
	err := r.restore(ctx, step, revision.Steps)
	if err == nil {
		err = r.staysUp(ctx, revision.Steps)
	}
	if err == nil {
		history.Commit(revision)
		return r.save()
	}
	if index == before.At && before.Pending != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
	defer cancel()
	*history = before
	history.Underway = true
	if r.record.SaveHistory() == nil && r.restore(ctx, step, history.Desired()) == nil {
		history.Underway = false
		_ = r.save()
		step.Warnings = append(step.Warnings, "the node is back on revision "+history.Current().Name)
	}
	return err
}
