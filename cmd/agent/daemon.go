package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"azure-node-agent/agent/daemon"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/report"
	"azure-node-agent/steps"
)

const eventTimeout = 5 * time.Second

func daemonCommand() *cobra.Command {
	var (
		target targetFlags
		own    configFlags
	)
	command := &cobra.Command{
		Use:   "daemon",
		Short: "Bring the node to its config, and keep it there",
		Long: `Bring the node to its config, and keep it there.

The daemon applies a changed config or secret, and reports or repairs drift. It
repeats the latest ` + "`agent run`" + `, whatever its sources were, so it never undoes one.
SIGHUP, or on Windows the service's paramchange control, makes it read them now.
--timeout applies to each of its runs.`,
		Example: "  " + daemonExample + `
  agent daemon --root ./out --config node.yaml --imds-file instance.json`,
	}
	target.register(command)
	own.registerSources(command)
	command.RunE = func(*cobra.Command, []string) error {
		_, node, done, err := target.open()
		if err != nil {
			return err
		}
		defer done()
		if err := target.requirePrivileges(); err != nil {
			return err
		}
		return supervised(command.Context(), daemon.Options{
			Engine: engineFor(node), Configs: own.sources, IMDSFile: own.imdsFile, Timeout: target.timeout,
			Announce: func(ctx context.Context, run report.Run) { announce(ctx, node.View(), run) },
		})
	}
	return command
}

func announce(ctx context.Context, node host.View, run report.Run) {
	node.TellConsole("daemon " + run.Outcome())
	for _, change := range run.Changes() {
		if !run.DryRun {
			log.Infof("%s %s %s", change.Action, change.Kind, change.Target)
		}
	}
	if run.Result != report.ResultFailed || !node.Live() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()
	if err := steps.ReportToCluster(ctx, node, run.Outcome()); err != nil {
		log.Infof("no Event was recorded: %v", err)
	}
}
