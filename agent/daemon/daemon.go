// Package daemon keeps a node at its config. It only decides when to call the engine.
package daemon

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"azure-node-agent/agent"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/store"
)

// Options describes a daemon.
type Options struct {
	// Engine's Load gets the source to read, which is the latest run's.
	Engine agent.Options
	// Configs and IMDSFile are the daemon's own flags.
	Configs  []string
	IMDSFile string
	// Timeout is the deadline of each run.
	Timeout time.Duration
	// Resync has the config read again now.
	Resync <-chan os.Signal
	// Say, if set, gets a line on how the node stands, whenever that changes. The log gets it too.
	Say func(line string)
	// Announce gets the report of each run that changed something or failed in a new way.
	Announce func(ctx context.Context, result report.Run)
	// Version is the agent's, for the Node's annotation.
	Version string
	// Alive is called every Heartbeat, unless a run has outlived its deadline by far.
	Alive     func()
	Heartbeat time.Duration
}

type daemon struct {
	Options
	inputs, managed *watcher
	// Each loop's present work, if it has any, must have ended by then.
	configDue, driftDue atomic.Pointer[time.Time]
	// shrink gives memory back once the work has paused.
	shrink *time.Timer

	mu       sync.Mutex
	followed store.Source
	// lastRun is the start of the latest run that the config loop knows of.
	lastRun time.Time
	notes   Notes
	idle    string
	drift   []report.Change
	said    string
	// announced is the last failure that was passed on, so that retries do not repeat it.
	announced string
}

// Run works until the context ends.
func Run(ctx context.Context, options Options) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	d := &daemon{Options: options, shrink: time.AfterFunc(time.Second, debug.FreeOSMemory)}
	if d.inputs, err = newWatcher(ctx, options.Engine.Log); err == nil {
		d.inputs.withContents = true
		d.managed, err = newWatcher(ctx, options.Engine.Log)
	}
	if err != nil {
		return fault.New(fault.Unclassified, "cannot watch files: %w", err).Fix("raise fs.inotify.max_user_instances")
	}
	// Separate loops, so that a config that waits for IMDS holds up neither a repair nor a drain.
	var loops sync.WaitGroup
	loops.Go(func() { d.followConfig(ctx) })
	loops.Go(func() { d.watchDrift(ctx) })
	loops.Go(func() { d.followSettings(ctx) })
	d.beat(ctx)
	loops.Wait()
	return nil
}

func (d *daemon) beat(ctx context.Context) {
	inTime := func(due *time.Time) bool { return due == nil || time.Now().Before(*due) }
	for beats := time.Tick(d.Heartbeat); ; {
		select {
		case <-ctx.Done():
			return
		case <-beats:
		}
		if inTime(d.configDue.Load()) && inTime(d.driftDue.Load()) {
			d.Alive()
		}
	}
}

// bounded runs one loop's work under the deadline. The margin is for a rollback.
func (d *daemon) bounded(ctx context.Context, due *atomic.Pointer[time.Time], work func(context.Context)) {
	ctx, cancel := context.WithTimeout(ctx, d.Timeout)
	defer cancel()
	due.Store(new(time.Now().Add(d.Timeout + 5*time.Minute)))
	defer due.Store(nil)
	work(ctx)
	d.shrink.Reset(time.Second)
}

// update changes what the daemon knows, and passes on what is new.
func (d *daemon) update(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
	d.saveNotes()
	line, failed := cmp.Or(d.notes.Problem, d.idle), d.notes.Problem != ""
	if d.notes.Waiting != "" {
		line, failed = "waiting: "+d.notes.Waiting, false
	}
	if last, err := report.Last(d.Engine.Host.View()); line == "" && err == nil {
		line, failed = "last run "+last.Outcome(), last.Result == report.ResultFailed
	}
	if len(d.drift) > 0 {
		line += fmt.Sprintf("; drift: %d", len(d.drift))
	}
	if d.notes.DriftProblem != "" {
		line += "; drift: " + d.notes.DriftProblem
	}
	if line == d.said || line == "" {
		return
	}
	if d.said = line; failed {
		d.Engine.Log.Error(line)
	} else {
		d.Engine.Log.Info(line)
	}
	if d.Say != nil {
		d.Say(line)
	}
}

// settle returns once the signals have paused, or at the latest after longest.
func settle(ctx context.Context, signals <-chan struct{}, pause, longest time.Duration) {
	for limit := time.After(longest); ; {
		select {
		case <-signals:
			continue
		case <-time.After(pause):
		case <-limit:
		case <-ctx.Done():
		}
		return
	}
}
