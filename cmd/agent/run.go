package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"azure-node-agent/agent"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/cmd/agent/internal/display"
	"azure-node-agent/steps"
)

type runFlags struct {
	target           targetFlags
	config           configFlags
	dryRun, exitCode bool
	only, skip       []string
	output           *choice
}

func runCommand() *cobra.Command {
	var f runFlags
	command := &cobra.Command{
		Use:   "run [api-server-endpoint]",
		Short: "Bring the node to its config, once",
		Long: `Bring the node to its config, once.

Only what differs is changed, and a service restarts only if its files changed.
The endpoint and the discovery flags are those of kubeadm join.`,
		Example: `  agent run
  agent run --dry-run --config node.yaml
  agent run --config node.yaml --root ./out --imds-file instance.json
  agent run 10.0.0.4:6443 --token TOKEN --discovery-token-ca-cert-hash sha256:HASH`,
		Args: cobra.ArbitraryArgs,
		RunE: func(_ *cobra.Command, args []string) error {
			f.config.args = args
			return f.run()
		},
	}
	f.target.register(command)
	f.config.register(command)
	flags := command.Flags()
	f.config.join.register(flags)
	flags.BoolVar(&f.dryRun, "dry-run", false, "show each step, its reason and a masked diff, and write nothing")
	flags.BoolVar(&f.exitCode, "exit-code", false, "with --dry-run, exit 3 if anything would change")
	flags.StringSliceVar(&f.only, "only", nil, "run only these `STEPS`")
	flags.StringSliceVar(&f.skip, "skip", nil, "leave these `STEPS` out")
	for _, name := range []string{"only", "skip"} {
		_ = command.RegisterFlagCompletionFunc(name, completeSteps)
	}
	f.output = outputFlag(command)
	return command
}

func (f *runFlags) run() error {
	if f.exitCode && !f.dryRun {
		return fault.New(fault.Usage, "--exit-code needs --dry-run")
	}
	if f.target.command.Flags().Changed("only") && len(f.only) == 0 {
		return fault.New(fault.Usage, "--only names no step").Fix("`agent steps` lists them")
	}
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
	if node.System == nil {
		log.Infof("--root: files are under %s; no service, user or kernel setting is touched, and no hook runs", f.target.root)
	}

	progress := display.NewProgress(os.Stdout, log, f.output.value != formatJSON)
	report := agent.Run(ctx, agent.Options{
		Host: node, Load: f.load, DryRun: f.dryRun, Only: f.only, Skip: f.skip, Log: log, Observe: progress.Update,
	})
	progress.Close()
	if f.exitCode && report.Changed && report.ExitCode == fault.OK {
		report.ExitCode = fault.ChangesPending
	}
	return conclude(report, f.output)
}

func (f *runFlags) load(ctx context.Context, node host.View) (graph []resource.Step, warnings []string, err error) {
	options, findings, err := f.config.load(ctx, node)
	if err != nil {
		return nil, nil, err
	}
	for _, warning := range findings.Warnings() {
		warnings = append(warnings, warning.String())
	}
	if err := findings.Err(); err != nil {
		return nil, warnings, err
	}
	options.RunFlags = f.repeatable()
	return steps.Graph(options), warnings, nil
}

// repeatable returns the flags that a resumed run needs beside the config.
func (f *runFlags) repeatable() []string {
	flags := []string{"--timeout=" + f.target.timeout.String()}
	if f.config.imdsFile != "" {
		flags = append(flags, "--imds-file="+absolute(f.config.imdsFile))
	}
	if len(f.only) > 0 {
		flags = append(flags, "--only="+strings.Join(f.only, ","))
	}
	if len(f.skip) > 0 {
		flags = append(flags, "--skip="+strings.Join(f.skip, ","))
	}
	return flags
}

// absolute returns the path as it is if the working directory is gone.
func absolute(path string) string {
	if whole, err := filepath.Abs(path); err == nil {
		return whole
	}
	return path
}

// conclude prints the end of a report, and exits as the run did.
func conclude(report agent.Report, output *choice) error {
	if output.value != formatJSON {
		display.Summary(os.Stdout, report)
	} else if err := printJSON(os.Stdout, report); err != nil && report.ExitCode == fault.OK {
		return err
	}
	display.Failure(os.Stderr, report)
	if report.ExitCode != fault.OK {
		return exitStatus(report.ExitCode)
	}
	return nil
}
