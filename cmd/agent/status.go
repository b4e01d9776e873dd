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
		Short: "Say whether this node is well, on which revision, and what to do",
		Long: `Say whether this node is well, on which revision, and what to do.

It looks at the last run, drift, what is in effect, and certificate expiry.
The exit code is the last run's: 0 if it succeeded or is still under way. It is
1 if the agent has never run.`,
		Example: `  agent status
  agent status --wait --output json`,
	}
	target, output := addTargetFlags(command), addOutputFlag(command)
	wait := command.Flags().Bool("wait", false, "wait until a run has ended")
	verbose := command.Flags().Bool("verbose", false, "show every step of the run, and every certificate")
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
			display.Status(os.Stdout, status, *verbose)
		}
		return conclude(status.Run, status, output)
	})
	return command
}
