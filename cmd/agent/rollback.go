package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"azure-node-agent/agent"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/store"
	"azure-node-agent/cmd/agent/internal/display"
)

func rollbackCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rollback",
		Short: "Return the node to an earlier revision of its config",
		Long: `Return the node to an earlier revision of its config.

The node keeps today's secrets. The config files are not changed: the daemon does
not apply them again until they change, and ` + "`agent run`" + ` does. What hooks did is
not undone.`,
		Example: "  agent rollback --list\n  agent rollback --dry-run\n  agent rollback --to 3f9c2a71be",
	}
	change := addChangeFlags(command)
	list := command.Flags().Bool("list", false, "show the revisions that are kept, and change nothing")
	to := command.Flags().String("to", "", "return to this `REVISION` (default: the one before the latest config)")
	command.RunE = func(*cobra.Command, []string) error {
		switch {
		case command.Flags().Changed("to") && (*list || *to == ""):
			return fault.New(fault.Usage, "--to needs a revision, and does not go with --list").
				Fix("`agent rollback --list` shows the revisions")
		case *list:
			return change.open(func(_ context.Context, node host.Host) error { return listRevisions(node, change.output) })
		}
		return change.perform(func(ctx context.Context, options agent.Options) report.Run {
			return agent.Rollback(ctx, options, *to)
		})
	}
	return command
}

func listRevisions(node host.Host, output outputFlag) error {
	record, err := store.Read(node)
	if err != nil {
		return err
	}
	revisions := report.RevisionsOf(&record.History)
	if output.isJSON() {
		return printBytes(display.JSON(revisions))
	}
	display.Revisions(os.Stdout, revisions)
	return nil
}
