// Package agent is the engine: it runs a graph of steps, compares what they want with the host,
// makes the changes and reports them. Nothing else in the program writes to the node.
package agent

import (
	"context"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
)

// Options describes one run.
type Options struct {
	Host host.Host
	// Load reads the config and returns the graph. It runs under the lock and the report, so that
	// a bad config is on record like any other failure.
	Load func(ctx context.Context, node host.View) (Graph, error)
	// DryRun reports the changes and writes nothing at all.
	DryRun bool
	// Only and Skip select steps by name. A step that is left out counts as done.
	Only, Skip []string
	Log        logrus.FieldLogger
	// Observe, if set, gets the report each time it changes, one call at a time.
	Observe func(Report)
}

// Graph is a loaded config. Warnings are reported even if loading failed.
type Graph struct {
	Steps    []resource.Step
	Warnings []string
	Origin   Origin
}

type run struct {
	Options
	recorder *recorder

	// mu guards the fields below, and is held while files are compared or pruned.
	mu     sync.Mutex
	state  *state
	owners map[string]string
	// wantedDirs are kept even when empty.
	wantedDirs map[string]bool
	history    *history
	// plans holds those that got as far as being applied; restarting, the steps that restart a running service.
	plans      map[string]resource.Plan
	restarting map[string]bool
}

// Run brings the host to what the steps want. Whatever happens, it returns a finished report,
// which is also on the disk unless this is a dry run or another run holds the lock.
func Run(ctx context.Context, options Options) Report {
	return open(ctx, options, func(r *run) error {
		r.recorder.keepOnDisk()
		_, err := r.execute(ctx)
		return err
	})
}

// open gives work the lock and the state, and turns its outcome into a report. A newer agent's
// state is refused before work can write anything, a report included.
func open(ctx context.Context, options Options, work func(*run) error) Report {
	if options.DryRun {
		options.Host.Files = host.NewOverlay(options.Host.Layout, options.Host.Files)
	}
	r := newRun(options)
	if !options.DryRun {
		unlock, err := lock(ctx, options.Host, options.Log)
		if err != nil {
			return r.recorder.finish(err)
		}
		defer unlock()
	}
	return r.recorder.finish(r.guard(func() (err error) {
		var notice string
		if r.state, notice, err = loadState(r.Host); err == nil {
			r.history, err = loadHistory(r.Host)
		}
		if err != nil && fault.CodeOf(err) != fault.State {
			r.recorder.keepOnDisk()
		}
		if err != nil {
			return err
		}
		if notice != "" {
			r.recorder.warn(notice)
		}
		if r.history.lost {
			r.recorder.warn(historyPath(r.Host.Layout) + " is corrupt, so the earlier states are lost; a run starts a new history")
		}
		return work(r)
	}))
}

func newRun(options Options) *run {
	return &run{
		Options: options, recorder: newRecorder(options), owners: map[string]string{}, wantedDirs: map[string]bool{},
		plans: map[string]resource.Plan{}, restarting: map[string]bool{},
	}
}

// execute loads the graph and runs it. The failure of a step is in the report, not in the error.
func (r *run) execute(ctx context.Context) (graph Graph, err error) {
	view := r.Host.View()
	if manager, ok := view.Services.(interface{ Connect() }); ok {
		// Its handshake passes while the config is read and IMDS answers.
		go manager.Connect()
	}
	view.Managed = slices.Sorted(maps.Keys(r.state.Files))
	graph, err = await(ctx, r, func() (Graph, error) { return r.Load(ctx, view) })
	r.recorder.warn(graph.Warnings...)
	if err != nil {
		return graph, explainStop(ctx, err)
	}
	steps, err := Order(graph.Steps)
	if err != nil {
		return graph, err
	}
	leftOut, err := selectSteps(steps, r.Only, r.Skip)
	if err != nil {
		return graph, err
	}
	r.state.Origin = graph.Origin
	if len(leftOut) > 0 && graph.Origin.OneOff == "" {
		r.state.Origin.OneOff = "--only or --skip"
	}
	whole := r.schedule(ctx, steps, leftOut) && len(leftOut) == 0 && r.cleanUp(ctx)
	return graph, r.remember(ctx, steps, whole)
}

// guard turns a panic into an error, so that the run still ends with a report.
func (r *run) guard(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			r.Log.Errorf("panic: %v\n%s", cause, debug.Stack())
			err = fault.New(fault.Unclassified, "panic: %v", cause).Fix("this is a bug in the agent; please report it with the log")
		}
	}()
	return work()
}

// How long work that has passed the deadline gets to say what it was waiting for.
const lastWords = time.Second

// await runs work that writes nothing, and abandons it if it ignores the end of the context.
func await[T any](ctx context.Context, r *run, work func() (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		var o outcome
		o.err = r.guard(func() (err error) { o.value, err = work(); return err })
		done <- o
	}()
	select {
	case o := <-done:
		return o.value, o.err
	case <-ctx.Done():
	}
	select {
	case o := <-done:
		return o.value, o.err
	case <-time.After(lastWords):
		var none T
		return none, context.Cause(ctx)
	}
}

// explainStop puts a signal or the deadline into an error that the end of the context caused.
// At the deadline, an error that knows what it waited for keeps its own code.
func explainStop(ctx context.Context, err error) error {
	cause := context.Cause(ctx)
	switch {
	case err == nil || cause == nil:
		return err
	case ctx.Err() == context.Canceled:
		return cause
	case fault.CodeOf(err) != fault.Unclassified:
		return err
	case err.Error() == cause.Error() || err.Error() == ctx.Err().Error():
		return fault.Default(fault.Deadline, cause)
	}
	return fault.Default(fault.Deadline, fmt.Errorf("%s: %w", err.Error(), cause))
}
