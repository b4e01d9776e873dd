package main

import (
	"context"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"azure-node-agent/agent"
	"azure-node-agent/agent/fault"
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
func (f *changeFlags) perform(engine func(context.Context, agent.Options) agent.Report) error {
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
		log.Infof("--os %s: planning for a new node; none of this machine's files or services are taken to be the node's", node.OS)
	} else if node.System == nil {
		log.Infof("--root: files are under %s; no service, user or kernel setting is touched, and no hook runs", f.target.root)
	}

	progress := display.NewProgress(os.Stdout, log, f.output.value != formatJSON)
	report := engine(ctx, agent.Options{Host: node, DryRun: f.dryRun, Log: log, Observe: progress.Update})
	progress.Close()
	if !f.dryRun {
		node.View().TellConsole(f.target.command.Name() + " " + report.Outcome())
	}
	if f.exitCode && report.Changed && report.ExitCode == fault.OK {
		report.ExitCode = fault.ChangesPending
	}
	return conclude(report, report, f.output)
}

// conclude prints the end of a report, and exits as the run did.
func conclude[T any](report agent.Report, asJSON T, output *choice) error {
	if output.value != formatJSON {
		display.Summary(os.Stdout, report)
	} else if err := printJSON(os.Stdout, asJSON); err != nil && report.ExitCode == fault.OK {
		return err
	}
	display.Failure(os.Stderr, report)
	if report.ExitCode != fault.OK {
		return exitStatus(report.ExitCode)
	}
	return nil
}
