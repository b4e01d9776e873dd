package main

import (
	"context"

	"github.com/spf13/cobra"

	"azure-node-agent/agent"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
)

// bootHookCommand is what the unit of a hook with `when: boot` runs.
func bootHookCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "boot-hook STEP", Short: "Run a boot hook of the revision in effect, unless it has run in this boot",
		Example: "  agent boot-hook hook-mount-disks", Args: cobra.ExactArgs(1), Hidden: true,
	}
	target := addTargetFlags(command)
	command.RunE = target.body(func(ctx context.Context, node host.Host) error {
		if node.System == nil {
			return fault.New(fault.Usage, "no hook runs under --root")
		}
		if err := mayProvision(); err != nil {
			return err
		}
		name := command.Flags().Arg(0)
		err := agent.RunAtBoot(ctx, changingEngine(node), name)
		if err != nil {
			node.View().TellConsole(name + " failed at boot; see its unit's journal")
		}
		return err
	})
	return command
}
