package agent

import (
	"context"
	"errors"
	"slices"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/load"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/store"
)

// The daemon and cloud-init's `agent run` race at the first boot. For this long, the loser leaves the winner's report.
const raceWindow = 10 * time.Minute

// apply makes one whole change: a node that worked before ends on the new revision or on the old one.
func (r *run) apply(ctx context.Context, read func() (Graph, error)) error {
	interrupted := r.record.Underway
	last, _ := report.Last(r.Host.View())
	r.recorder.KeepOn(r.Host, r.Log)
	if r.Host.System != nil {
		if manager, ok := r.Host.System.Services.(interface{ Connect() }); ok {
			// Its handshake passes while the config is read and IMDS answers.
			go manager.Connect()
		}
	}
	graph, err := await(ctx, r, read)
	r.recorder.Warn(graph.Warnings...)
	var e execution
	if err = explainStop(ctx, err); err == nil {
		e, err = r.prepare(graph)
	}
	if err == nil {
		err = r.begin(graph)
	}
	if err != nil {
		if interrupted && r.record.InEffect() != nil {
			r.undoFailure(ctx, interrupted)
		}
		return err
	}
	r.keepShown(last)

	revision, finished := graph.Revision, false
	revision.Steps, finished = r.execute(ctx, e)
	revision.Secrets = r.keepSource(graph)
	switch {
	case finished:
		r.record.Commit(revision)
		return r.save()
	case r.mustUndo(ctx, revision, interrupted):
		r.blame(ctx, revision)
		r.undoFailure(ctx, interrupted)
		return nil
	}
	if before := r.record.InEffect(); before == nil || r.record.Pending != nil || !before.Steps.Equal(revision.Steps) {
		r.record.Pending = &revision
	}
	r.record.Underway = false
	if err := r.save(); len(r.recorder.Failures()) == 0 {
		// A full disk must not hide the failure of a step.
		return err
	}
	return nil
}

// begin records what the run was given. With that, a new revision is under way.
func (r *run) begin(graph Graph) error {
	r.record.Source = store.Source{RolledBack: r.purpose == refreshing}
	r.keepSource(graph)
	if before := r.record.InEffect(); before == nil || before.Name != graph.Revision.Name {
		r.record.Underway = true
	}
	err := r.record.Establish()
	if err == nil {
		err = r.record.SaveHistory()
	}
	r.recorder.Update(func(run *report.Run) { run.Revision = graph.Revision.Name })
	return err
}

func (r *run) keepSource(graph Graph) load.Secrets {
	source, secrets := graph.Keep(r.view())
	source.RolledBack = r.record.Source.RolledBack
	r.record.Source = source
	return secrets
}

// noteChange comes before each change to the node, since one within a revision is not known in advance.
func (r *run) noteChange() error {
	if r.record.Underway || r.purpose >= restoring {
		return nil
	}
	r.record.Underway = true
	err := r.record.SaveHistory()
	r.record.Underway = err == nil
	return err
}

// keepShown keeps a run that changes nothing from hiding what the one before it did.
func (r *run) keepShown(last report.Run) {
	now := r.recorder.Current()
	lostRace := last.Result == report.ResultSucceeded && last.Changed && last.Revision == now.Revision &&
		last.ByDaemon != now.ByDaemon && now.StartedAt.Sub(last.StartedAt).Abs() < raceWindow
	if !r.DryRun && (lostRace || r.purpose == refreshing && last.RolledBack) {
		r.shown = &last
	}
}

func (r *run) save() error {
	if err := r.record.SaveHistory(); err != nil {
		return err
	}
	return r.record.Tidy()
}

// mustUndo leaves a failure in place on a node that has never worked, when only the word of a server
// that is away is missing, when no service can be restarted, and when no config changed and nothing broke.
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
	return !before.Steps.Equal(revision.Steps) && slices.ContainsFunc(failures, func(failure report.Failure) bool {
		return r.restarting[failure.Step] && ctx.Err() != context.Canceled
	})
}

// isOutage reports whether the server is out of reach, and the change did not name another.
func (r *run) isOutage(err error) bool {
	codes := []fault.Code{fault.APIServerConnect, fault.APIServerDNS, fault.Clock}
	return slices.Contains(codes, fault.CodeOf(err)) && !r.movedServer
}

// blame keeps the daemon from applying again what failed, unless trying again may help or costs nothing.
func (r *run) blame(ctx context.Context, revision store.Revision) {
	mayPass := func(failure report.Failure) bool {
		return slices.Contains([]fault.Code{fault.Disk, fault.IMDS, fault.KeyVault}, fault.CodeOf(failure.Err)) ||
			r.isOutage(failure.Err)
	}
	before, failures := r.record.InEffect(), r.recorder.Failures()
	switch {
	case ctx.Err() == context.Canceled || before.Steps.Equal(revision.Steps):
	case !slices.ContainsFunc(failures, func(failure report.Failure) bool { return !mayPass(failure) }):
	case before.Name != revision.Name:
		r.record.Source.RolledBack = true
	case slices.ContainsFunc(failures, func(failure report.Failure) bool { return r.restarting[failure.Step] }):
		r.record.Source.BadFiles = revision.Steps.Differing(before.Steps)
	}
}
