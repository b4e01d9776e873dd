package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"azure-node-agent/agent"
	"azure-node-agent/agent/cluster"
	"azure-node-agent/agent/daemon/pacing"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/retry"
	"azure-node-agent/agent/secret"
	"azure-node-agent/agent/store"
	"azure-node-agent/steps"
)

const (
	defaultResync = 10 * time.Minute
	// After a failure the pause starts here and doubles, up to the resync.
	firstRetry = 5 * time.Second
	// A config is read once its writer has paused this long.
	inputQuiet = 300 * time.Millisecond
)

func (d *daemon) followConfig(ctx context.Context) {
	d.bounded(ctx, &d.configDue, d.finishReset)
	pacer := d.newPacer()
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { pacer.Run(ctx) })
	for backoff, always := firstRetry, true; ctx.Err() == nil; {
		d.awaitWriters(ctx)
		var result synced
		d.bounded(ctx, &d.configDue, func(ctx context.Context) { result = d.syncUnlessOutdated(ctx, pacer, always) })
		d.Engine.Log.Debug("config checked")
		pause := cmp.Or(result.resync, defaultResync)
		switch {
		case result.again:
			pause = inputQuiet
		case result.failed:
			pause, backoff = min(pause, backoff), min(pause, 2*backoff)
		default:
			always, backoff = false, firstRetry
		}
		d.awaitNews(ctx, time.After(time.Duration(float64(pause)*(0.8+0.4*rand.Float64()))))
	}
}

// finishReset leaves a node whose reset was cut short as one that has booted after a whole reset.
func (d *daemon) finishReset(ctx context.Context) {
	if result, wasDue := agent.FinishReset(ctx, d.Engine, steps.ResetByDaemon); wasDue {
		d.Engine.Log.Info("the rest of an interrupted reset " + result.Outcome())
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
	return true
}

// awaitWriters polls, because no event tells that a file was closed.
func (d *daemon) awaitWriters(ctx context.Context) {
	_ = retry.Do(d.showingWaits(ctx), retry.Schedule{First: inputQuiet, Longest: time.Second, Timeout: time.Minute},
		func(context.Context) error { return checkWriters(d.inputs.watched()) })
	d.update(func() { d.notes.Waiting = "" })
}

// showingWaits has the cause of each retry under the context shown in the status.
func (d *daemon) showingWaits(ctx context.Context) context.Context {
	return retry.Notify(ctx, func(cause error) {
		d.update(func() {
			if ctx.Err() == nil {
				d.notes.Waiting = secret.Redact(cause.Error())
			}
		})
	})
}

// synced is how one reading of the config ended.
type synced struct {
	resync time.Duration
	// failed is set only if trying again soon may help; again, if the config was changing meanwhile.
	failed, again bool
}

// syncUnlessOutdated keeps a sync that is stuck from holding up a newer config.
func (d *daemon) syncUnlessOutdated(ctx context.Context, pacer *pacing.Pacer, always bool) synced {
	ctx = steps.RememberNode(ctx)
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
			go agent.AwaitTurn(syncing, d.engine(func(error) {}))
		}
		outdated <- news
	}()
	result := d.sync(ctx, preparing, pacer, always)
	done()
	result.again = <-outdated || result.again
	return result
}

// sync applies the config if it is new.
func (d *daemon) sync(ctx, preparing context.Context, pacer *pacing.Pacer, always bool) synced {
	defer d.managed.signal()
	d.noteLatestRun()
	var loadErr atomic.Pointer[error]
	engine := d.engine(func(err error) { loadErr.Store(&err) })
	stopPublishing := d.publishWaits(ctx)
	outcome := pacer.Follow(ctx, d.showingWaits(preparing), engine, always)
	stopPublishing()
	result, unread := outcome.Report, *cmp.Or(loadErr.Load(), new(error))
	d.update(func() { d.notes.Waiting = "" })
	changing := outcome.Stale || preparing.Err() == context.Canceled || errors.Is(unread, errBeingWritten)
	if ctx.Err() == context.Canceled || !outcome.Applied && changing {
		return synced{again: true}
	}

	problem, idle, failure := outcome.Refused, "", ""
	switch {
	case outcome.Applied && result.RolledBack:
		problem = "the config is not in effect; it " + result.Outcome()
	case errors.Is(unread, errNoConfig) || errors.Is(unread, errLost):
		idle = unread.Error()
	case result.Result == report.ResultFailed && !outcome.Applied:
		problem = "the node is left as it is; the config " + result.Outcome()
	}
	if result.Result == report.ResultFailed && idle == "" {
		// The text of a step's failure may quote a log, with times that differ at each retry.
		failure = fmt.Sprint(result.ExitCode, cmp.Or(result.FailedStep, result.Error))
	}
	if outcome.Applied {
		d.noteLatestRun()
	}
	isNews := failure != d.announced && failure != "" ||
		outcome.Applied && (result.RolledBack || failure == "" && result.Changed)
	d.update(func() { d.announced, d.notes.Problem, d.idle = failure, problem, idle })
	if isNews {
		d.Announce(context.WithoutCancel(ctx), result)
	}
	nodeLags := false
	if idle == "" {
		nodeLags = pacer.Conclude(func(status cluster.ConfigStatus) bool {
			status.Wanted = cmp.Or(status.Wanted, outcome.Revision)
			return publish(ctx, d.Engine, d.Version, result, status)
		})
	} else if last, err := report.Last(d.Engine.Host.View()); err == nil {
		// What its checks found may have been put right since.
		last.Checks = nil
		Publish(ctx, d.Engine, d.Version, last)
	}
	record, _ := store.Read(d.Engine.Host)
	refused := result.RolledBack && (record.Source.RolledBack || record.Source.BadFiles != nil)
	failed := result.ExitCode > fault.Usage && !refused || nodeLags
	return synced{resync: time.Duration(record.Settings().Daemon.Resync), failed: failed}
}

// noteLatestRun lets the drift loop tell someone else's run from those that the config loop knows of.
func (d *daemon) noteLatestRun() {
	record, _ := store.Read(d.Engine.Host)
	last, _ := report.Last(d.Engine.Host.View())
	d.update(func() {
		if d.followed = record.Source; last.Result != report.ResultRunning {
			d.lastRun = last.StartedAt
		}
	})
}
