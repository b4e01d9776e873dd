package daemon

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"azure-node-agent/agent"
	"azure-node-agent/agent/cluster"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/store"
	"azure-node-agent/steps"
)

const (
	// A wait that is shorter is not worth a write to the Node.
	noticeableWait = 5 * time.Second
	checksTimeout  = 4 * time.Second
)

// Publish tells the Node how a run, a rollback or a reading of the config has ended. It fails nothing.
func Publish(ctx context.Context, engine agent.Options, version string, result report.Run) {
	publish(ctx, engine, version, result, cluster.ConfigStatus{})
}

// publish judges the node itself, unless the status has a rollout's reason.
func publish(
	ctx context.Context, engine agent.Options, version string, result report.Run, status cluster.ConfigStatus,
) (told bool) {
	node := engine.Host.View()
	record, err := store.Read(engine.Host)
	last, _ := report.Last(node)
	// A run that is under way will have the last word.
	if err != nil || !node.Live() || record.Current() == nil || last.Result == report.ResultRunning {
		return true
	}
	// The run's deadline may be what ended it.
	ctx = context.WithoutCancel(ctx)
	if slices.ContainsFunc(result.Steps, func(step report.Step) bool { return step.Name == "rollback" }) {
		if err := steps.RelabelNode(ctx, node); err != nil {
			engine.Log.Warnf("the Node's labels are not rolled back yet: %v", err)
		}
	}
	if status.Reason == "" {
		status.Reason, status.Message = judge(ctx, engine, record, result)
		if status.Wanted == "" && status.Reason == cluster.RolledBack {
			status.Wanted = record.Source.Revision
		}
	}
	status.Version = version
	return tell(ctx, engine, record, status)
}

func judge(
	ctx context.Context, engine agent.Options, record *store.Record, result report.Run,
) (cluster.Reason, string) {
	switch failed := result.Result == report.ResultFailed && !result.RolledBack; {
	case failed && result.ExitCode == fault.Usage:
		return cluster.InvalidConfig, result.Error
	case failed:
		return cluster.Failed, result.Error
	case result.RolledBack || record.Source.RolledBack || record.Source.BadFiles != nil:
		message := "revision " + record.Source.Revision + " was rolled back"
		if last, _ := report.Last(engine.Host.View()); last.RolledBack {
			message += ": " + last.Error
		}
		return cluster.RolledBack, message
	case result.Held != "":
		return cluster.Waiting, result.Held
	}
	if result.Checks == nil {
		ctx, cancel := context.WithTimeout(ctx, checksTimeout)
		defer cancel()
		result.Checks = agent.Verify(ctx, engine, false)
	}
	var faults, unchecked []string
	for _, check := range result.Checks {
		if check.Result == report.NotInEffect && steps.IsAboutConfig(check.Name) {
			faults = append(faults, strings.TrimSuffix(check.Name+": "+check.Reason+"; "+check.Remedy, "; "))
		} else if check.Result == report.Unchecked {
			unchecked = append(unchecked, check.Name)
		}
	}
	if faults != nil {
		return cluster.NotInEffect, strings.Join(faults, ". ")
	}
	if unchecked != nil {
		return cluster.Applied, "the config is applied; not checked: " + strings.Join(unchecked, ", ")
	}
	return cluster.Applied, "the config is in effect"
}

func tell(ctx context.Context, engine agent.Options, record *store.Record, status cluster.ConfigStatus) (told bool) {
	if revision := record.InEffect(); revision != nil {
		status.Revision = revision.Name
	}
	if status.Wanted == status.Revision && status.Reason != cluster.Soaking {
		status.Wanted = ""
	}
	if rollout := record.Settings().Rollout; rollout != nil && status.Pool == "" {
		status.Pool = rollout.Pool
	}
	err := steps.TellNode(ctx, engine.Host.View(), status)
	if err != nil {
		engine.Log.Infof("the Node's annotations and condition are left as they are: %v", err)
	}
	return err == nil
}

// publishWaits tells the Node once that a reading is held up, until it is stopped.
func (d *daemon) publishWaits(ctx context.Context) (stop func()) {
	watching, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for ticks := time.Tick(noticeableWait); ; {
			select {
			case <-watching.Done():
				return
			case <-ticks:
			}
			d.mu.Lock()
			cause := d.notes.Waiting
			d.mu.Unlock()
			if record, err := store.Read(d.Engine.Host); cause != "" && err == nil && record.Current() != nil {
				tell(ctx, d.Engine, record, cluster.ConfigStatus{Version: d.Version, Reason: cluster.Waiting, Message: cause})
				return
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}
