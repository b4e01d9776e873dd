package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/store"
)

// mustUndo leaves a failure in place on a node that has never worked, when only the word of a server
// that is away is missing, when no service can be restarted, and after a rotation that broke nothing.
func (r *run) mustUndo(ctx context.Context, revision store.Revision, interrupted bool) bool {
	before, failures := r.record.InEffect(), r.recorder.Failures()
	applied := func(step string) bool { _, applied := r.plans[step]; return applied }
	isFirst := func(step store.Step) bool { return step.Unplanned && applied(step.Name) }
	isReal := func(failure report.Failure) bool { return !applied(failure.Step) || !r.isOutage(failure.Err) }
	noManager := func(failure report.Failure) bool { return errors.Is(failure.Err, host.ErrManagerAway) }
	if before == nil || slices.ContainsFunc(before.Steps, isFirst) ||
		!slices.ContainsFunc(failures, isReal) || slices.ContainsFunc(failures, noManager) {
		return false
	}
	if interrupted || before.Name != revision.Name || r.record.Current().Name != before.Name {
		return true
	}
	return revision.Steps.Unexplained(before.Steps) != nil ||
		!before.Steps.Equal(revision.Steps) && r.restartFailed() && ctx.Err() != context.Canceled
}

// restartFailed reports whether a step that restarted a running service has failed.
func (r *run) restartFailed() bool {
	return slices.ContainsFunc(r.recorder.Failures(), func(f report.Failure) bool { return r.restarting[f.Step] })
}

// isOutage reports whether the server is out of reach, and the change did not name another.
func (r *run) isOutage(err error) bool {
	codes := []fault.Code{fault.APIServerConnect, fault.APIServerDNS, fault.Clock}
	return slices.Contains(codes, fault.CodeOf(err)) && !r.movedServer
}

// refuseToRepeat keeps the daemon from applying again what failed, unless trying again may help or costs nothing.
func (r *run) refuseToRepeat(ctx context.Context, revision store.Revision) {
	passing := []fault.Code{fault.Disk, fault.IMDS, fault.KeyVault}
	lasts := func(failure report.Failure) bool {
		return !slices.Contains(passing, fault.CodeOf(failure.Err)) && !r.isOutage(failure.Err)
	}
	before, failures := r.record.InEffect(), r.recorder.Failures()
	switch {
	case ctx.Err() == context.Canceled || before.Steps.Equal(revision.Steps) || !slices.ContainsFunc(failures, lasts):
	case before.Name != revision.Name:
		r.record.Source.RolledBack = true
	case r.restartFailed() || revision.Steps.Unexplained(before.Steps) != nil:
		r.record.Source.BadFiles = revision.Steps.Differing(before.Steps)
	}
}

func onlyObstacles(err error) bool {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return !slices.ContainsFunc(joined.Unwrap(), func(part error) bool { return !onlyObstacles(part) })
	}
	return errors.Is(err, errObstacle)
}

// undoFailure puts back the revision in effect, and then gives it the secrets that came with the failed one.
func (r *run) undoFailure(ctx context.Context, interrupted bool) {
	cancelled := ctx.Err() == context.Canceled
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
	defer cancel()
	revision, at := *r.record.InEffect(), r.record.At
	if !r.recorder.Current().Changed && !interrupted && r.record.Pending == nil {
		r.record.Underway = false
		_ = r.save()
		return
	}
	err := r.asRollbackStep(revision.Name, func(step *report.Step) error {
		// A full disk must not keep the undo from trying.
		r.record.Pending, r.record.Underway = nil, true
		_ = r.record.SaveHistory()
		err := r.restore(ctx, step, revision.Steps)
		if err != nil && !onlyObstacles(err) {
			return err
		}
		// What is in a file's way is drift: another undo would not move it.
		if r.record.Underway = false; err != nil {
			return cmp.Or(r.save(), err)
		}
		broughtSecrets := r.record.Source.Revision != revision.Name && r.purpose == applying
		if err := cmp.Or(r.save(), r.staysUp(ctx, revision.Steps)); err != nil || cancelled || !broughtSecrets {
			return err
		}
		if fresh, err := r.withTodaysSecrets(ctx, revision); err == nil && !fresh.Steps.Equal(revision.Steps) {
			if err := r.switchTo(ctx, step, at, fresh, r.record.Source.RolledBack); err != nil {
				step.Warnings = append(step.Warnings, "the latest secrets are not in place: "+err.Error())
			}
		}
		return nil
	})
	r.recorder.Update(func(run *report.Run) { run.RolledBack = err == nil })
}
