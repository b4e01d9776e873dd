package main

import (
	"context"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"azure-node-agent/agent"
	"azure-node-agent/agent/daemon"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/store"
	"azure-node-agent/cmd/agent/internal/display"
	"azure-node-agent/steps"
)

const gcPercent = 200

// changeFlags belong to the commands that change the node and end with a report.
type changeFlags struct {
	*targetFlags
	dryRun, exitCode, verbose bool
	output                    outputFlag
}

func addChangeFlags(command *cobra.Command) *changeFlags {
	f := &changeFlags{targetFlags: addTargetFlags(command), output: addOutputFlag(command)}
	command.Flags().BoolVar(&f.dryRun, "dry-run", false, "show what would change, with a masked diff, and write nothing")
	command.Flags().BoolVar(&f.verbose, "verbose", false, "show every step with its reason, and every file")
	command.Flags().BoolVar(&f.exitCode, "exit-code", false, "with --dry-run, exit 3 if anything would change")
	return f
}

// perform calls the engine, shows its progress and exits as it did.
func (f *changeFlags) perform(engine func(context.Context, agent.Options) report.Run) error {
	if f.exitCode && !f.dryRun {
		return fault.New(fault.Usage, "--exit-code needs --dry-run")
	}
	f.planning = f.dryRun
	// A run allocates a few megabytes in all: collecting them would only take a core from the steps.
	debug.SetGCPercent(gcPercent)
	return f.open(func(ctx context.Context, node host.Host) error {
		switch {
		case f.root != "":
			log.Infof("--root: files are under %s; no service, user or kernel setting is touched, and no hook runs", f.root)
		case node.System == nil:
			log.Infof("--os %s: planning for a new node; none of this machine's files or services are taken to be the node's",
				node.OS)
		case !f.dryRun:
			if err := mayProvision(); err != nil {
				return err
			}
		}
		progress := display.NewProgress(os.Stdout, log, f.detail())
		options := changingEngine(node)
		options.DryRun, options.Observe = f.dryRun, progress.Update
		ctx = steps.RememberNode(ctx)
		result := engine(ctx, options)
		progress.Close()
		if !f.dryRun {
			node.View().TellConsole(f.command.Name() + " " + result.Outcome())
			daemon.Publish(ctx, engineFor(node), buildVersion().Version, result)
		}
		if f.exitCode && result.Changed && result.ExitCode == fault.OK {
			result.ExitCode = fault.ChangesPending
		}
		if !f.output.isJSON() {
			display.Summary(os.Stdout, result)
		}
		return conclude(result, result, f.output)
	})
}

func (f *changeFlags) detail() display.Detail {
	switch {
	case f.output.isJSON():
		return display.NoSteps
	case f.verbose:
		return display.EveryStep
	}
	return display.StepsOfNote
}

// changingEngine plans an earlier revision as the daemon would, so that going back takes nothing new from the cluster.
func changingEngine(node host.Host) agent.Options {
	options := engineFor(node)
	options.LoadRevision = func(
		ctx context.Context, node host.View, latest store.Source, revision store.Revision,
	) (agent.Graph, error) {
		return steps.Unattended(loader.Revision(ctx, node, latest, revision))
	}
	return options
}

// conclude prints the JSON, if that was asked for, and why the run failed. It exits as the run did.
func conclude(result report.Run, asJSON any, output outputFlag) (err error) {
	if output.isJSON() {
		err = printBytes(display.JSON(asJSON))
	}
	display.Failure(os.Stderr, result)
	return exitWith(result.ExitCode, err)
}
