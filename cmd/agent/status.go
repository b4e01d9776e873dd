package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/spf13/cobra"

	"azure-node-agent/agent"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/cmd/agent/internal/display"
)

func statusCommand() *cobra.Command {
	var (
		target targetFlags
		wait   bool
	)
	command := &cobra.Command{
		Use:   "status",
		Short: "Show the current or the last run",
		Long: `Show the current or the last run.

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
			return fault.New(fault.Unclassified, "the agent has not run on this machine").Fix("start it with `agent run`")
		} else if err != nil {
			return err
		}
		if output.value != formatJSON {
			display.Timings(os.Stdout, report)
		}
		return conclude(report, output)
	}
	return command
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
