package main

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/spf13/cobra"

	"azure-node-agent/agent"
	"azure-node-agent/agent/daemon"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/retry"
	"azure-node-agent/agent/store"
	"azure-node-agent/cmd/agent/internal/display"
)

// nodeStatus is the last report, and how the node stands now.
type nodeStatus struct {
	report.Run
	// Drift is what a repair would change.
	Drift        []report.Change      `json:"drift"`
	Certificates []report.Certificate `json:"certificates"`
	Daemon       daemon.Notes         `json:"daemon,omitzero"`
}

func statusCommand() *cobra.Command {
	var (
		target targetFlags
		wait   bool
	)
	command := &cobra.Command{
		Use:   "status",
		Short: "Show the current or the last run, drift and certificate expiry",
		Long: `Show the current or the last run, drift and certificate expiry.

The exit code is that run's: 0 if it succeeded or is still under way. It is 1 if
the agent has never run.`,
		Example: `  agent status
  agent status --wait --output json`,
	}
	target.register(command)
	command.Flags().BoolVar(&wait, "wait", false, "wait until a run has ended")
	output := outputFlag(command)
	command.RunE = func(*cobra.Command, []string) error {
		ctx, node, done, err := target.open()
		if err != nil {
			return err
		}
		defer done()
		outcome, err := report.Last(node.View())
		if wait {
			if outcome, err = waitForReport(ctx, node.View()); err != nil && retry.Ended(ctx) {
				<-ctx.Done()
				return context.Cause(ctx)
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			notes := daemon.ReadNotes(node.View())
			if notes.Waiting != "" {
				notes.Problem = "the daemon is waiting: " + notes.Waiting
			}
			return fault.New(fault.Unclassified, "the agent has not run on this machine").
				Fix("%s", cmp.Or(notes.Problem, "start it with `agent run`"))
		} else if err != nil {
			return err
		}
		status := statusOf(ctx, node, outcome)
		if output.value != formatJSON {
			display.Timings(os.Stdout, outcome)
			display.Health(os.Stdout, status.Drift, status.Certificates, status.Daemon)
			if problem := status.Daemon.DriftProblem; problem != "" {
				log.Warnf("drift cannot be measured or repaired: %s", problem)
			}
		}
		return conclude(outcome, status, output)
	}
	return command
}

func statusOf(ctx context.Context, node host.Host, outcome report.Run) nodeStatus {
	view := node.View()
	status := nodeStatus{outcome, []report.Change{}, report.Certificates(view), daemon.ReadNotes(view)}
	if store.Busy(view) {
		return status
	}
	if record, _ := store.Read(node); record.Current() != nil && status.Revision == "" {
		status.Revision = record.Current().Name
	}
	options := engineFor(node)
	options.DryRun = true
	drift, err := agent.Drift(ctx, options)
	if status.Drift = append(status.Drift, drift...); err != nil {
		status.Daemon.DriftProblem = err.Error()
	}
	return status
}

// waitForReport polls, because a run that is killed leaves no event to wait for.
func waitForReport(ctx context.Context, node host.View) (report.Run, error) {
	schedule := retry.Schedule{First: 5 * time.Millisecond, Longest: 250 * time.Millisecond}
	return retry.Value(ctx, schedule, func(context.Context) (report.Run, error) {
		outcome, err := report.Last(node)
		if errors.Is(err, fs.ErrNotExist) || err == nil && outcome.Result == report.ResultRunning {
			return outcome, errors.New("no run has ended")
		}
		return outcome, retry.Stop(err)
	})
}
