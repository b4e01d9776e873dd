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
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/retry"
	"azure-node-agent/agent/secret"
	"azure-node-agent/agent/store"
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
		var result synced
		d.bounded(ctx, &d.configLoop, func(ctx context.Context) { result = d.syncUnlessOutdated(ctx, always) })
		d.Engine.Log.Debug("config checked")
		debug.FreeOSMemory()
		pause := cmp.Or(result.resync, defaultResync)
		switch {
		case result.again:
			pause = inputQuiet
		case result.failed:
			pause, retry = min(pause, retry), min(pause, 2*retry)
		default:
			always, retry = false, firstRetry
		}
		if !d.awaitNews(ctx, time.After(time.Duration(float64(pause)*(0.8+0.4*rand.Float64())))) && ctx.Err() != nil {
			return
		}
	}
}

// awaitNews reports whether the config may have changed before the timer or the context ended.
func (d *daemon) awaitNews(ctx context.Context, timer <-chan time.Time) bool {
	select {
	case <-ctx.Done():
		return false
	case <-timer:
		return false
	case <-d.Resync:
		d.Engine.Log.Info("resync, as asked")
	case <-d.inputs.changed:
		settle(ctx, d.inputs.changed, inputQuiet, 20*inputQuiet)
	}
	return ctx.Err() == nil
}

// synced is how one reading of the config ended.
type synced struct {
	resync time.Duration
	// failed is set only if trying again soon may help; again, if the config was changing meanwhile.
	failed, again bool
}

// syncUnlessOutdated keeps a sync that is stuck from holding up a newer config.
func (d *daemon) syncUnlessOutdated(ctx context.Context, always bool) synced {
	syncing, done := context.WithCancel(ctx)
	preparing, abandon := context.WithCancel(ctx)
	defer abandon()
	outdated := make(chan bool)
	go func() {
		news := false
		select {
		case <-time.After(agent.StuckAfter):
		case <-syncing.Done():
		}
		for syncing.Err() == nil && d.awaitNews(syncing, nil) {
			news = true
			abandon()
			go agent.AwaitTurn(syncing, d.engine(new(reading)))
		}
		outdated <- news
	}()
	result := d.sync(ctx, preparing, always)
	done()
	result.again = <-outdated || result.again
	return result
}

// sync applies the config if it is new.
func (d *daemon) sync(ctx, preparing context.Context, always bool) synced {
	defer d.managed.signal()
	record, err := store.Read(d.Engine.Host)
	last, _ := report.Last(d.Engine.Host.View())
	if err != nil {
		d.update(func() { d.notes.Problem = err.Error() })
		return synced{}
	}
	d.update(func() {
		if d.followed = record.Source; last.Result != report.ResultRunning {
			d.lastRun = last.StartedAt
		}
	})
	preparing = retry.Notify(preparing, func(cause error) {
		d.update(func() { d.notes.Waiting = secret.Redact(cause.Error()) })
	})
	var read reading
	outcome := agent.Follow(ctx, preparing, d.engine(&read), always)
	result, unread := outcome.Report, read.failure()
	d.update(func() { d.notes.Waiting = "" })
	if ctx.Err() == context.Canceled || !outcome.Applied && (outcome.Stale || preparing.Err() == context.Canceled) {
		return synced{again: true}
	}

	problem, idle, failure := outcome.Refused, "", ""
	switch {
	case outcome.Applied && result.RolledBack:
		problem = "the config is not in effect; it " + result.Outcome()
	case errors.Is(unread, errNoConfig) || errors.Is(unread, errLost):
		idle = unread.Error()
	case errors.Is(unread, errBeingWritten):
		d.update(func() { d.notes.Waiting = unread.Error() })
		return synced{again: true}
	case result.Result == report.ResultFailed && !outcome.Applied:
		problem = "the node is left as it is; the config " + result.Outcome()
	}
	if result.Result == report.ResultFailed && idle == "" {
		// The text of a step's failure may quote a log, with times that differ at each retry.
		failure = fmt.Sprint(result.ExitCode, cmp.Or(result.FailedStep, result.Error))
	}
	if after, err := store.Read(d.Engine.Host); err == nil {
		record = after
	}
	last, _ = report.Last(d.Engine.Host.View())
	var isNews bool
	d.update(func() {
		isNews = failure != d.announced && failure != "" ||
			outcome.Applied && (result.RolledBack || failure == "" && result.Changed)
		d.announced, d.notes.Problem, d.idle = failure, problem, idle
		if outcome.Applied {
			d.followed, d.lastRun = record.Source, last.StartedAt
		}
	})
	if isNews {
		d.Announce(context.WithoutCancel(ctx), result)
	}
	refused := result.RolledBack && (record.Source.RolledBack || record.Source.BadFiles != nil)
	return synced{resync: time.Duration(record.DaemonSettings().Resync), failed: result.ExitCode > fault.Usage && !refused}
}
