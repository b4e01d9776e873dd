// Package agent is the engine: it runs a graph of steps, compares what they want with the host,
// makes the changes and reports them. Nothing else in the program writes to the node.
package agent

import (
	"context"
	"sync"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/store"
)

// run is one pass over a graph.
type run struct {
	Options
	recorder *report.Recorder
	purpose  purpose
	// earlierReport, if set, stays on the disk if this run has nothing to change.
	earlierReport *report.Run

	// mu guards the record and the fields below, and is held while files are compared or pruned.
	mu     sync.Mutex
	record *store.Record
	paths  *paths
	// plans holds those that got as far as being applied; restarting, the steps that restart a running service.
	plans      map[string]resource.Plan
	restarting map[string]bool
	// wouldRun has the services that a dry run has started or stopped, for its later steps.
	wouldRun map[string]bool
	// lackingFiles are the services that read a file which could not be compared.
	lackingFiles  []string
	wantedSysctls map[string]bool
	wantsFirewall bool
	// resumes is set if an earlier run left a change unfinished.
	resumes bool
	// movedServer is set once a file that names a server has changed.
	movedServer bool
}

// purpose is what a pass is for.
type purpose int

const (
	// applying a config is a change, which is recorded and can be undone.
	applying purpose = iota
	// refreshing is applying, for the revision that a rollback has left in effect. It runs no hook.
	refreshing
	// resetting takes the node apart.
	resetting
	// restoring applies stored resources, and goes on past a failure to put back all that it can.
	restoring
	// repairing is restoring that removes nothing.
	repairing
)

// replays reports whether the pass applies stored resources, and not a config.
func (r *run) replays() bool { return r.purpose == restoring || r.purpose == repairing }

// Run brings the host to what the steps want. Whatever happens, it returns a finished report,
// which is also on the disk unless this is a dry run or another run holds the lock.
func Run(ctx context.Context, options Options) report.Run {
	// The config may be read while another run is under way, and standard input cannot be read twice.
	var (
		once  sync.Once
		graph Graph
		err   error
	)
	read := options.Load
	options.Load = func(_ context.Context, node host.View, latest store.Source) (Graph, error) {
		once.Do(func() { graph, err = read(ctx, node, latest) })
		return graph, err
	}
	return open(ctx, options, askIfNewer, func(ctx context.Context, r *run) error {
		return r.apply(ctx, func() (Graph, error) { return r.Load(ctx, r.view(), r.record.Source) })
	})
}

// open gives work the lock and the record, and turns its outcome into a report. A newer agent's
// record is refused before work can write anything, a report included.
func open(ctx context.Context, options Options, ask whileWaiting, work func(context.Context, *run) error) report.Run {
	r := newRun(options, applying)
	if options.DryRun {
		r.Host.Files = host.NewOverlay(options.Host.Layout, options.Host.Files)
	} else {
		unlock, err := store.Lock(ctx, options.Host, func(ctx context.Context) {
			options.Log.Info("waiting for another run to finish")
			ask(ctx, options)
		})
		if err != nil {
			return r.recorder.Finish(explainStop(ctx, err))
		}
		defer unlock()
		var done func()
		ctx, done = r.untilAskedToGiveWay(ctx)
		defer done()
	}
	result := r.recorder.Finish(r.guard(func() (err error) {
		if r.record, err = store.Open(r.Host); err == nil {
			err = r.record.Recover()
			r.recorder.Warn(r.record.Notices...)
		}
		if err != nil {
			if fault.CodeOf(err) != fault.State {
				r.recorder.KeepOn(r.Host, r.Log)
			}
			return err
		}
		r.paths = newPaths(r.Host, r.record)
		defer r.nameRevision()
		return work(ctx, r)
	}))
	if r.earlierReport != nil && result.Result == report.ResultSucceeded && !result.Changed {
		report.Save(r.Host, r.Log, *r.earlierReport)
	}
	return result
}

// nameRevision ends the report with the revision that the node is left on.
func (r *run) nameRevision() {
	r.recorder.Update(func(run *report.Run) {
		if now := r.record.Current(); now != nil && now.Name != run.Revision && r.purpose != resetting {
			run.Revision, run.TriedRevision = now.Name, run.Revision
		}
	})
}

func newRun(options Options, purpose purpose) *run {
	return &run{
		Options: options, purpose: purpose, recorder: report.NewRecorder(options.DryRun, options.Observe),
		plans: map[string]resource.Plan{}, restarting: map[string]bool{}, wantedSysctls: map[string]bool{},
		wouldRun: map[string]bool{},
	}
}

// inner starts another pass on the same record, with a report of its own.
func (r *run) inner(purpose purpose) *run {
	options := r.Options
	options.Observe = nil
	inner := newRun(options, purpose)
	inner.record, inner.paths = r.record, newPaths(r.Host, r.record)
	return inner
}

func (r *run) view() host.View {
	view := r.Host.View()
	view.Managed, view.HasRevision = r.record.Managed(), r.record.InEffect() != nil
	return view
}
