package main

import (
	"context"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"azure-node-agent/agent"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/report"
	"azure-node-agent/cmd/agent/internal/display"
)

const gcPercent = 200

// changeFlags belong to the commands that change the node and end with a report.
type changeFlags struct {
	target           targetFlags
	dryRun, exitCode bool
	output           *choice
}

func (f *changeFlags) register(command *cobra.Command) {
	f.target.register(command)
	command.Flags().BoolVar(&f.dryRun, "dry-run", false, "show each step, its reason and a masked diff, and write nothing")
	command.Flags().BoolVar(&f.exitCode, "exit-code", false, "with --dry-run, exit 3 if anything would change")
	f.output = outputFlag(command)
}

// perform calls the engine, shows its progress and exits as it did.
func (f *changeFlags) perform(engine func(context.Context, agent.Options) report.Run) error {
	if f.exitCode && !f.dryRun {
		return fault.New(fault.Usage, "--exit-code needs --dry-run")
	}
	f.target.planning = f.dryRun
	// A run allocates a few megabytes in all: collecting them would only take a core from the steps.
	debug.SetGCPercent(gcPercent)
	ctx, node, done, err := f.target.open()
	if err != nil {
		return err
	}
	defer done()
	if !f.dryRun {
		if err := f.target.requirePrivileges(); err != nil {
			return err
		}
	}
	if node.System == nil && f.target.root == "" {
		log.Infof("--os %s: planning for a new node; none of this machine's files or services are taken to be the node's",
			node.OS)
	} else if node.System == nil {
		log.Infof("--root: files are under %s; no service, user or kernel setting is touched, and no hook runs",
			f.target.root)
	}

	progress := display.NewProgress(os.Stdout, log, f.output.value != formatJSON)
	options := engineFor(node)
	options.DryRun, options.Observe = f.dryRun, progress.Update
	outcome := engine(ctx, options)
	progress.Close()
	if !f.dryRun {
		node.View().TellConsole(f.target.command.Name() + " " + outcome.Outcome())
	}
	if f.exitCode && outcome.Changed && outcome.ExitCode == fault.OK {
		outcome.ExitCode = fault.ChangesPending
	}
	return conclude(outcome, outcome, f.output)
}

// conclude prints the end of a report, and exits as the run did.
func conclude[T any](outcome report.Run, asJSON T, output *choice) error {
	if output.value != formatJSON {
		display.Summary(os.Stdout, outcome)
	} else if err := printJSON(os.Stdout, asJSON); err != nil && outcome.ExitCode == fault.OK {
		return err
	}
	display.Failure(os.Stderr, outcome)
	if outcome.ExitCode != fault.OK {
		return exitStatus(outcome.ExitCode)
	}
	return nil
}
