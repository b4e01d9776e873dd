package daemon

import (
	"context"
	"errors"
	"slices"
	"time"

	"azure-node-agent/agent"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/store"
)

const (
	// Short enough for a quick repair, long enough for `rm -r` or a rename-save to finish.
	driftQuiet = 10 * time.Millisecond
	// Between two checks, so that a storm of events, or a fight over a file, cannot take a core.
	driftPause = 50 * time.Millisecond
	// A service restarts at most this often for drift that keeps coming back.
	restartPause = 2 * time.Second
	runPoll      = 250 * time.Millisecond
)

func (d *daemon) watchDrift(ctx context.Context) {
	for polls := time.Tick(firewallPoll); ctx.Err() == nil; {
		var (
			pause    time.Duration
			firewall *resource.Firewall
		)
		d.bounded(ctx, &d.driftDue, func(ctx context.Context) { pause, firewall = d.checkDrift(ctx) })
		rested := time.After(pause)
		d.awaitDrift(ctx, polls, firewall)
		select {
		case <-rested:
			settle(ctx, d.managed.changed, driftQuiet, 5*driftQuiet)
		case <-ctx.Done():
		}
	}
}

// checkDrift returns how long the next check must wait, and the firewall to watch meanwhile.
func (d *daemon) checkDrift(ctx context.Context) (time.Duration, *resource.Firewall) {
	node := d.Engine.Host.View()
	// What a run has yet to write is not drift. It may be killed, so its end is polled for.
	if store.Busy(node) {
		d.managed.signal()
		return runPoll, nil
	}
	record, _ := store.Read(d.Engine.Host)
	managed := record.Desired().Paths()
	paths := slices.Concat(managed, store.Paths(node.Layout), []string{report.Path(node.Layout)})
	for i, path := range paths {
		paths[i] = node.Files.Locate(path)
	}
	if !d.managed.watches(paths) {
		defer d.managed.signal()
	}
	d.managed.watch(paths)

	options := d.Engine
	options.DryRun = !record.Settings().Daemon.RepairDrift || len(managed) == 0
	changes, err := agent.Drift(ctx, options)
	if options.DryRun && store.Busy(node) || errors.Is(ctx.Err(), context.Canceled) {
		d.managed.signal()
		return runPoll, nil
	}
	last, _ := report.Last(node)
	d.update(func() {
		// Someone else's run or rollback may have changed what there is to say of the config, or have been killed.
		if isNewRun := last.Result != report.ResultRunning && !last.StartedAt.Equal(d.lastRun); isNewRun ||
			!record.Source.Equal(d.followed) {
			d.inputs.signal()
		}
		if d.notes.DriftProblem = ""; err != nil {
			d.notes.DriftProblem = err.Error()
		}
		d.noteDrift(changes, !options.DryRun)
	})
	d.publishMetrics(record.Settings().Daemon)
	d.Engine.Log.Debug("drift checked")
	isService := func(change report.Change) bool { return change.Kind == report.KindService }
	if !options.DryRun && slices.ContainsFunc(changes, isService) {
		return restartPause, record.Desired().Firewall()
	}
	return driftPause, record.Desired().Firewall()
}

func (d *daemon) noteDrift(changes []report.Change, repaired bool) {
	for _, change := range changes {
		known := slices.ContainsFunc(d.drift, func(old report.Change) bool { return old.Target == change.Target })
		if repaired {
			d.Engine.Log.Infof("drift repaired: %s %s", change.Action, change.Target)
		} else if !known && change.Action != "restart" {
			d.Engine.Log.Warnf("drift: %s %s differs; `agent run` repairs it", change.Kind, change.Target)
		}
	}
	if d.drift = changes; repaired {
		d.drift = nil
		d.notes.Repairs += len(changes)
	}
}
