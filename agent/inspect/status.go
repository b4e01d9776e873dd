// Package inspect finds out how a node stands, for status, doctor and bundle. It changes nothing.
package inspect

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"time"

	"azure-node-agent/agent"
	"azure-node-agent/agent/daemon"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/retry"
	"azure-node-agent/agent/store"
)

// Status is the last report, and how the node stands now.
type Status struct {
	report.Run
	// Drift is what a repair would change.
	Drift        []report.Change      `json:"drift"`
	Certificates []report.Certificate `json:"certificates"`
	Daemon       daemon.Notes         `json:"daemon,omitzero"`
}

// StatusOf measures drift and makes the steps' checks anew, unless a run is under way.
func StatusOf(ctx context.Context, engine agent.Options, last report.Run) Status {
	node := engine.Host.View()
	status := Status{last, []report.Change{}, report.Certificates(node), daemon.ReadNotes(node)}
	if store.Busy(node) {
		return status
	}
	if record, _ := store.Read(engine.Host); record.Current() != nil && status.Revision == "" {
		status.Revision = record.Current().Name
	}
	engine.DryRun = true
	asking, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	status.Checks = agent.Verify(asking, engine, false)
	drift, err := agent.Drift(ctx, engine)
	if status.Drift = append(status.Drift, drift...); err != nil {
		status.Daemon.DriftProblem = err.Error()
	}
	return status
}

// LastRun is report.Last, with an error that says why there has been no run.
func LastRun(node host.View) (report.Run, error) {
	last, err := report.Last(node)
	if !errors.Is(err, fs.ErrNotExist) {
		return last, err
	}
	notes := daemon.ReadNotes(node)
	if notes.Waiting != "" {
		notes.Problem = "the daemon is waiting: " + notes.Waiting
	}
	return last, fault.New(fault.Unclassified, "the agent has not run on this machine").
		Fix("%s", cmp.Or(notes.Problem, "start it with `agent run`"))
}

// AwaitRun waits until a run has ended. It polls, because a run that is killed leaves no event to wait for.
func AwaitRun(ctx context.Context, node host.View) (report.Run, error) {
	schedule := retry.Schedule{First: 5 * time.Millisecond, Longest: 250 * time.Millisecond}
	last, err := retry.Value(ctx, schedule, func(context.Context) (report.Run, error) {
		last, err := report.Last(node)
		if errors.Is(err, fs.ErrNotExist) || err == nil && last.Result == report.ResultRunning {
			return last, errors.New("no run has ended")
		}
		return last, retry.Stop(err)
	})
	if err != nil && retry.Ended(ctx) {
		<-ctx.Done()
		err = context.Cause(ctx)
	}
	return last, err
}
