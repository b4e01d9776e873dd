package main

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/spf13/cobra"

	"azure-node-agent/agent"
	"azure-node-agent/agent/daemon"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/cmd/agent/internal/display"
)

// nodeStatus is the last report, and how the node stands now.
type nodeStatus struct {
	agent.Report
	// Drift is what a repair would change.
	Drift        []agent.Change      `json:"drift"`
	Certificates []agent.Certificate `json:"certificates"`
	Daemon       daemon.Notes        `json:"daemon,omitzero"`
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
		report, err := agent.LastReport(node.View())
		if wait {
			report, err = waitForReport(ctx, node.View())
		}
		if errors.Is(err, fs.ErrNotExist) {
			notes := daemon.ReadNotes(node.View())
			return fault.New(fault.Unclassified, "the agent has not run on this machine").Fix("%s", cmp.Or(notes.Problem, "start it with `agent run`"))
		} else if err != nil {
			return err
		}
		status := statusOf(ctx, node, report)
		if output.value != formatJSON {
			display.Timings(os.Stdout, report)
			display.Health(os.Stdout, status.Drift, status.Certificates, status.Daemon.Problem)
			if problem := status.Daemon.DriftProblem; problem != "" {
				log.Warnf("drift cannot be measured or repaired: %s", problem)
			}
		}
		return conclude(report, status, output)
	}
	return command
}

func statusOf(ctx context.Context, node host.Host, report agent.Report) nodeStatus {
	status := nodeStatus{Report: report, Drift: []agent.Change{}, Certificates: agent.Certificates(node.View()), Daemon: daemon.ReadNotes(node.View())}
	if !agent.Busy(node.View()) {
		drift, err := agent.Drift(ctx, agent.Options{Host: node, DryRun: true, Log: log})
		if status.Drift = append(status.Drift, drift...); err != nil {
			status.Daemon.DriftProblem = err.Error()
		}
	}
	return status
}

// waitForReport polls, because a run that is killed leaves no event to wait for.
func waitForReport(ctx context.Context, node host.View) (agent.Report, error) {
	policy := backoff.NewExponentialBackOff()
	policy.InitialInterval, policy.MaxInterval = 5*time.Millisecond, 250*time.Millisecond
	return backoff.Retry(ctx, func() (agent.Report, error) {
		report, err := agent.LastReport(node)
		if errors.Is(err, fs.ErrNotExist) || err == nil && report.Result == agent.ResultRunning {
			return report, errors.New("no run has ended")
		}
		return report, backoff.Permanent(err)
	}, backoff.WithBackOff(policy), backoff.WithMaxElapsedTime(0))
}
