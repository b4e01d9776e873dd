package main

import (
	"context"

	"github.com/spf13/cobra"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/inspect"
	"azure-node-agent/cmd/agent/internal/display"
	"azure-node-agent/steps"
	"azure-node-agent/steps/doctor"
)

func doctorCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Find out what keeps this node from working",
		Long: `Find out what keeps this node from working, and change nothing.

It checks IMDS, the way to the API server, the clock, certificates, proxy
exemptions, the runtime, swap, the disk and kubelet. Without --config it reads
the sources of the latest run. The exit code is that of the first failure.`,
		Example: `  agent doctor
  agent doctor --output json`,
	}
	target, sources, output := addTargetFlags(command), addConfigFlags(command), addOutputFlag(command)
	command.RunE = target.body(func(ctx context.Context, node host.Host) error {
		examined := inspect.Examine(ctx, engineFor(node), sources.request)
		// The node's files tell its secrets without a call to Key Vault.
		doctor.LearnSecrets(ctx, steps.Options{Host: examined.Host}, examined.Managed)
		checkup := examined.Checkup(ctx)
		return exitWith(checkup.ExitCode, output.print(checkup, display.Checkup(checkup)))
	})
	return command
}
