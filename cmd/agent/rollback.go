package main

import (
	"github.com/spf13/cobra"

	"azure-node-agent/agent"
)

func rollbackCommand() *cobra.Command {
	var f changeFlags
	command := &cobra.Command{
		Use:   "rollback",
		Short: "Return the node to its previous good state",
		Long: `Return the node to its previous good state.

The config is not changed. The daemon does not apply it again until it changes;
` + "`agent run`" + ` does. What hooks did is not undone.`,
		Example: "  agent rollback --dry-run\n  agent rollback",
		RunE:    func(*cobra.Command, []string) error { return f.perform(agent.Rollback) },
	}
	f.register(command)
	return command
}
