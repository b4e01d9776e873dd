package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/inspect"
	"azure-node-agent/cmd/agent/internal/display"
)

func statusCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Show the current or the last run, drift and certificate expiry",
		Long: `Show the current or the last run, drift and certificate expiry.

The exit code is that run's: 0 if it succeeded or is still under way. It is 1 if
the agent has never run.`,
		Example: `  agent status
  agent status --wait --output json`,
	}
	target, output := addTargetFlags(command), addOutputFlag(command)
	wait := command.Flags().Bool("wait", false, "wait until a run has ended")
	command.RunE = target.body(func(ctx context.Context, node host.Host) error {
		last, err := inspect.LastRun(node.View())
		if *wait {
			last, err = inspect.AwaitRun(ctx, node.View())
		}
		if err != nil {
			return err
		}
		status := inspect.StatusOf(ctx, engineFor(node), last)
		if !output.isJSON() {
			display.Timings(os.Stdout, last)
			display.Health(os.Stdout, status)
			if problem := status.Daemon.DriftProblem; problem != "" {
				log.Warnf("drift cannot be measured or repaired: %s", problem)
			}
		}
		return conclude(status.Run, status, output)
	})
	return command
}
