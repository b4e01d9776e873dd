package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"azure-node-agent/agent"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
)

const (
	defaultResync = 10 * time.Minute
	// After a failure the pause starts here and doubles, up to the resync.
	firstRetry = 5 * time.Second
	// A config is read once its writer has paused this long.
	inputQuiet = 300 * time.Millisecond
)

func (d *daemon) followConfig(ctx context.Context) {
	retry, always := firstRetry, true
	for {
		pause, failed := defaultResync, false
		d.bounded(ctx, &d.configLoop, func(ctx context.Context) { pause, failed = d.sync(ctx, always) })
		d.Engine.Log.Debug("config checked")
		debug.FreeOSMemory()
		if failed {
			pause, retry = min(pause, retry), min(pause, 2*retry)
		} else {
			always, retry = false, firstRetry
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Duration(float64(pause) * (0.8 + 0.4*rand.Float64()))):
		case <-d.Resync:
			d.Engine.Log.Info("resync, as asked")
		case <-d.inputs.changed:
			settle(ctx, d.inputs.changed, inputQuiet, 20*inputQuiet)
		}
	}
}

// sync applies the config if it is new. It reports a failure only if trying again soon may help.
func (d *daemon) sync(ctx context.Context, always bool) (resync time.Duration, retry bool) {
	standing, err := agent.ReadStanding(ctx, d.Engine)
	latest := standing.Origin
	resync = cmp.Or(latest.Resync, defaultResync)
	defer d.managed.signal()
	last, _ := agent.LastReport(d.Engine.Host.View())
	d.update(func() {
		if d.followed = latest; last.Result != agent.ResultRunning {
			d.lastRun = last.StartedAt
		}
	})
	switch {
	case err != nil:
		d.update(func() { d.notes.Problem = err.Error() })
		return resync, false
	case latest.Unrepeatable() != "":
		d.inputs.watch(nil)
		d.update(func() {
			d.notes.Problem, d.idle = "", "watching for drift only, since the last run used "+latest.Unrepeatable()
		})
		return resync, false
	}

	options, waiting := d.Engine, false
	options.Load = func(ctx context.Context, node host.View) (agent.Graph, error) {
		// A folder that was deleted and made again has lost its watch.
		d.inputs.renew()
		graph, err := d.Load(ctx, node, latest)
		waiting = errors.Is(err, ErrNoConfig)
		if !d.inputs.watches(graph.Origin.Inputs) {
			// A new input may have changed between its reading and the watch.
			defer d.inputs.signal()
		}
		d.inputs.watch(graph.Origin.Inputs)
		return graph, err
	}
	outcome := agent.Follow(ctx, options, latest, always)
	report := outcome.Report
	if errors.Is(ctx.Err(), context.Canceled) {
		return resync, false
	}

	problem, idle := "", ""
	switch {
	case waiting:
		idle = "waiting for a config"
	case report.RolledBack:
		problem = "the config is not in effect; it " + report.Outcome()
	case report.Result == agent.ResultFailed && !outcome.Applied:
		problem = "the node is left as it is; the config " + report.Outcome()
	}
	isNews, failure := outcome.Applied && report.Changed, ""
	if report.Result == agent.ResultFailed && !waiting {
		// The text of a step's failure may quote a log, with times that differ at each retry.
		failure = fmt.Sprint(report.ExitCode, cmp.Or(report.FailedStep, report.Error))
	}
	after, _ := agent.ReadStanding(ctx, d.Engine)
	d.update(func() {
		isNews = report.RolledBack || failure == "" && isNews || failure != "" && failure != d.announced
		d.announced = failure
		d.notes.Problem, d.idle = problem, idle
		if outcome.Applied {
			d.followed, d.lastRun = after.Origin, report.StartedAt
		}
	})
	if isNews {
		d.Announce(context.WithoutCancel(ctx), report)
	}
	return cmp.Or(after.Origin.Resync, defaultResync), report.ExitCode > fault.Usage && !report.RolledBack
}
