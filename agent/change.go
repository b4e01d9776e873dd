package agent

import (
	"context"
	"time"

	"azure-node-agent/agent/load"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/store"
)

// The daemon and cloud-init's `agent run` race at the first boot. For this long, the loser leaves the winner's report.
const raceWindow = 10 * time.Minute

// apply makes one whole change: a node that worked before ends on the new revision or on the old one.
func (r *run) apply(ctx context.Context, read func() (Graph, error)) error {
	interrupted, followed := r.record.Underway, r.record.Source
	r.resumes = interrupted || r.record.Pending != nil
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
		r.startFromFound(graph)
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
	r.keepEarlierReport(last)

	desired, finished := r.execute(ctx, e)
	revision := graph.Revision
	revision.Steps, revision.Secrets = desired, r.keepSource(graph)
	switch {
	case finished:
		r.record.Commit(revision)
		r.record.DropFoundIfGone()
		return r.save()
	case r.mustUndo(ctx, revision, interrupted):
		byHand := !interrupted && !r.recorder.Current().ByDaemon
		if byHand && followed.Revision != "" && r.record.Source.StraysFrom(followed) {
			// The daemon goes back to its sources too.
			r.record.Source = followed
		} else {
			r.refuseToRepeat(ctx, revision)
		}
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

// startFromFound makes a node that works without the agent a revision to go back to. The steps must know of it.
func (r *run) startFromFound(graph Graph) {
	if graph.Found != nil && len(r.record.Files) == 0 && !r.record.Underway && r.record.Pending == nil {
		r.record.StartFrom(graph.Found(r.view()))
	}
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

// markUnderway comes before each change to the node, since one within a revision is not known in advance.
func (r *run) markUnderway() error {
	if r.record.Underway || r.replays() {
		return nil
	}
	r.record.Underway = true
	err := r.record.SaveHistory()
	r.record.Underway = err == nil
	return err
}

// keepEarlierReport keeps a run that changes nothing from hiding what the one before it did.
func (r *run) keepEarlierReport(last report.Run) {
	now := r.recorder.Current()
	lostRace := last.Result == report.ResultSucceeded && last.Changed && last.Revision == now.Revision &&
		last.ByDaemon != now.ByDaemon && now.StartedAt.Sub(last.StartedAt).Abs() < raceWindow
	if !r.DryRun && (lostRace || r.purpose == refreshing && last.RolledBack) {
		r.earlierReport = &last
	}
}

func (r *run) save() error {
	if err := r.record.SaveHistory(); err != nil {
		return err
	}
	return r.record.Tidy()
}
