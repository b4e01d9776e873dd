package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/inspect"
	"azure-node-agent/cmd/agent/internal/bundle"
)

func bundleCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "bundle",
		Short: "Collect reports, the plan and logs in one archive, with secrets removed",
		Long: `Collect reports, the plan and logs in one archive, with secrets removed.

It holds the last report, the status, a dry run, doctor's findings, the effective
config, unit states and journals. Its notes.txt names what could not be collected.
Without --config it reads the sources of the latest run.`,
		Example: `  agent bundle
  agent bundle --file /tmp/node.tar.gz`,
	}
	target, sources := addTargetFlags(command), addConfigFlags(command)
	var file string
	command.Flags().StringVarP(&file, "file", "f", "",
		"write to `PATH`, or - for standard output (default ./azure-node-agent-TIME.tar.gz)")
	command.RunE = target.body(func(ctx context.Context, node host.Host) error {
		if !command.Flags().Changed("file") {
			file = "azure-node-agent-" + time.Now().UTC().Format("20060102T150405Z") + ".tar.gz"
		}
		if err := checkDestination(file); err != nil {
			return err
		}
		archive, err := bundle.Collect(ctx, inspect.Examine(ctx, engineFor(node), sources.request), buildVersion())
		if err == nil {
			// A signal stops it, but at the deadline what has been collected is worth keeping.
			err = context.Cause(command.Context())
		}
		if err != nil || file == "-" {
			return printBytes(archive, err)
		}
		if err := host.WritePrivately(file, archive); err != nil {
			return fault.New(fault.Disk, "cannot write %s: %w", file, err).Fix("name another place with --file")
		}
		_, err = fmt.Println(file)
		return err
	})
	return command
}

func checkDestination(file string) error {
	if file == "-" && term.IsTerminal(int(os.Stdout.Fd())) {
		return fault.New(fault.Usage, "--file - would write an archive to the terminal").Fix("redirect it, or name a file")
	}
	if info, err := os.Lstat(file); file == "" || file != "-" && err == nil && !info.Mode().IsRegular() {
		return fault.New(fault.Usage, "--file %q is not a regular file", file).
			Fix("name the archive itself, such as node.tar.gz")
	}
	return nil
}
