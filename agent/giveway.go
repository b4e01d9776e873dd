package agent

import (
	"context"
	"errors"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/retry"
	"azure-node-agent/agent/store"
)

// StuckAfter is how long a run must go without starting or ending a step before it gives way.
var StuckAfter = 10 * time.Second

var slowPoll = retry.Schedule{First: 250 * time.Millisecond, Longest: 250 * time.Millisecond}

// whileWaiting is what a run does while it waits for another: it may ask that one to give way.
type whileWaiting func(ctx context.Context, options Options)

func askAlways(ctx context.Context, options Options) { store.AskToGiveWay(ctx, options.Host.View()) }

func askNever(context.Context, Options) {}

// askIfNewer asks if this run's config is valid, and is not the one that the other is applying.
func askIfNewer(ctx context.Context, options Options) {
	node := options.Host.View()
	// The other run has recorded its config once its report names a revision.
	if retry.Do(ctx, slowPoll, func(context.Context) error {
		if other, _ := report.Last(node); other.Result != report.ResultRunning || other.Revision == "" {
			return errors.New("another run is under way")
		}
		return nil
	}) != nil {
		return
	}
	record, err := store.Read(options.Host)
	if err != nil {
		return
	}
	if graph, err := options.Load(ctx, node, record.Source); err == nil && graph.source(node).Differs(record.Source) {
		askAlways(ctx, options)
	}
}

// AwaitTurn returns once no run is under way. A stuck one gives way if the config has changed since it began.
func AwaitTurn(ctx context.Context, options Options) {
	if !store.Busy(options.Host.View()) {
		return
	}
	if unlock, err := store.Lock(ctx, options.Host, func(ctx context.Context) { askIfNewer(ctx, options) }); err == nil {
		unlock()
	}
}

func (r *run) untilAskedToGiveWay(ctx context.Context) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	node, locked := r.Host.View(), time.Now()
	// The wait for the lock does not count, or a run would give way to its own request.
	isStuck := func() bool { return min(r.recorder.Idle(), time.Since(locked)) >= StuckAfter }
	go func() {
		for ticks := time.Tick(slowPoll.First); !isStuck() || !store.AskedToGiveWay(node); {
			select {
			case <-ticks:
			case <-ctx.Done():
				return
			}
		}
		cancel(fault.New(fault.Interrupted, "the run was stuck, and gave way to a newer config, a rollback or a reset"))
	}()
	return ctx, func() { cancel(nil) }
}
