package main

import (
	"context"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"azure-node-agent/agent/daemon"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/report"
	"azure-node-agent/steps"
)

const eventTimeout = 5 * time.Second

func daemonCommand() *cobra.Command {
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
	target, own := addTargetFlags(command), addSourceFlags(command)
	// The deadline is for each run, not for the daemon.
	command.RunE = target.body(func(_ context.Context, node host.Host) error {
		if err := mayProvision(); err != nil && target.root == "" {
			return err
		}
		// As for `agent run`, while the first run shares the processors with a boot.
		usual := debug.SetGCPercent(gcPercent)
		time.AfterFunc(time.Second, func() { debug.SetGCPercent(usual) })
		return supervised(command.Context(), daemon.Options{
			Engine: changingEngine(node), Configs: own.Configs, IMDSFile: own.IMDSFile, Timeout: target.timeout,
			Version:  buildVersion().Version,
			Announce: func(ctx context.Context, result report.Run) { announce(ctx, node.View(), result) },
		})
	})
	return command
}

func announce(ctx context.Context, node host.View, result report.Run) {
	node.TellConsole("daemon " + result.Outcome())
	for _, change := range result.Changes() {
		if !result.DryRun {
			log.Infof("%s %s %s", change.Action, change.Kind, change.Target)
		}
	}
	if result.Result != report.ResultFailed || !node.Live() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()
	if err := steps.ReportToCluster(ctx, node, result.Outcome()); err != nil {
		log.Infof("no Event was recorded: %v", err)
	}
}
