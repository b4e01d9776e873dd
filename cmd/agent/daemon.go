package main

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"azure-node-agent/agent"
	"azure-node-agent/agent/daemon"
	"azure-node-agent/agent/host"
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
reads the sources that the latest ` + "`agent run`" + ` had, so it never undoes one.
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
			Engine: agent.Options{Host: node, Log: log}, Load: own.follow, Timeout: target.timeout,
			Announce: func(ctx context.Context, report agent.Report) { announce(ctx, node.View(), report) },
		})
	}
	return command
}

// follow loads the latest run's sources. The daemon's own flags count only if that run named none.
func (f *configFlags) follow(ctx context.Context, node host.View, latest agent.Origin) (agent.Graph, error) {
	sources := configFlags{sources: latest.Configs, imdsFile: cmp.Or(f.imdsFile, latest.IMDSFile)}
	byDaemon := latest.ByDaemon || len(latest.Configs) == 0
	if byDaemon {
		sources.sources = f.sources
	}
	graph, err := sources.graph(ctx, node, nil)
	graph.Origin.ByDaemon = byDaemon && len(f.sources) > 0
	// The daemon may follow its own environment, whatever that holds at its next start.
	graph.Origin.Environment = nil
	// Fragments in config.d may be all that an image has until cloud-init calls `agent run`.
	if err != nil && len(sources.sources) == 0 && len(node.Managed) == 0 && !node.Exists(node.Paths.ConfigFile) {
		err = daemon.ErrNoConfig
	}
	return graph, err
}

func announce(ctx context.Context, node host.View, report agent.Report) {
	node.TellConsole("daemon " + report.Outcome())
	for _, change := range report.Changes() {
		if !report.DryRun {
			log.Infof("%s %s %s", change.Action, change.Kind, change.Target)
		}
	}
	if report.Result != agent.ResultFailed || !node.Live() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()
	if err := steps.ReportToCluster(ctx, node, report.Outcome()); err != nil {
		log.Infof("no Event was recorded: %v", err)
	}
}
