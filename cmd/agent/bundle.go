package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"azure-node-agent/agent"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/store"
	"azure-node-agent/cmd/agent/internal/bundle"
	"azure-node-agent/steps/doctor"
)

// partTimeout keeps a service that is down from holding up the bundle that would show it.
const partTimeout = 20 * time.Second

func bundleCommand() *cobra.Command {
	var (
		target  targetFlags
		sources configFlags
		file    string
	)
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
	target.register(command)
	sources.register(command)
	command.Flags().StringVarP(&file, "file", "f", "",
		"write to `PATH`, or - for standard output (default ./azure-node-agent-TIME.tar.gz)")
	command.RunE = func(*cobra.Command, []string) error {
		if !command.Flags().Changed("file") {
			file = "azure-node-agent-" + time.Now().UTC().Format("20060102T150405Z") + ".tar.gz"
		}
		if err := checkDestination(file); err != nil {
			return err
		}
		ctx, node, done, err := target.open()
		if err != nil {
			return err
		}
		defer done()
		archive, err := collect(ctx, node, &sources).Archive()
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
	}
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

// collect copies no file of the node's: each part is printed afresh.
func collect(ctx context.Context, node host.Host, sources *configFlags) *bundle.Bundle {
	parts := &bundle.Bundle{}
	examined, managed := sources.doctorTarget(ctx, node)
	ctx, cancel := context.WithTimeout(ctx, partTimeout)
	defer cancel()
	var group sync.WaitGroup
	group.Go(func() {
		for _, err := range doctor.LearnSecrets(ctx, examined.Options, managed) {
			parts.Note("a secret could not be read, so logs are cleared of it only if the node's files hold it or by its "+
				"shape: %v", err)
		}
	})
	group.Go(func() {
		outcome := diagnose(ctx, examined)
		addJSON(parts, "doctor.json", outcome, nil)
		parts.Add("doctor.txt", outcome.text(), nil)
	})
	group.Go(func() { collectStatus(ctx, parts, node) })
	group.Go(func() { collectPlan(ctx, parts, node, examined) })
	group.Go(func() { collectUnits(ctx, parts, node.View()) })
	addJSON(parts, "version.json", buildVersion(), nil)
	group.Wait()
	return parts
}

func addJSON[T any](parts *bundle.Bundle, name string, value T, err error) {
	var encoded bytes.Buffer
	if err == nil {
		err = printJSON(&encoded, value)
	}
	parts.Add(name, encoded.Bytes(), err)
}

func collectStatus(ctx context.Context, parts *bundle.Bundle, node host.Host) {
	outcome, err := report.Last(node.View())
	addJSON(parts, "report.json", outcome, err)
	addJSON(parts, "status.json", statusOf(ctx, node, outcome), nil)
}

func collectPlan(ctx context.Context, parts *bundle.Bundle, node host.Host, examined doctor.Target) {
	err := examined.ConfigError
	if examined.Lost != "" {
		err = fmt.Errorf("the latest run used %s, which cannot be read again; give the same config to this command",
			examined.Lost)
	}
	if err != nil {
		// A secret under a misspelt key would not be masked.
		parts.Add("config.yaml", nil, err)
		parts.Add("plan.json", nil, err)
		return
	}
	view, err := examined.Config.View().YAML()
	parts.Add("config.yaml", view, err)
	engine := engineFor(node)
	engine.DryRun = true
	engine.Load = func(ctx context.Context, view host.View, _ store.Source) (agent.Graph, error) {
		return loader.Graph(ctx, view, store.Source{Request: examined.Request})
	}
	addJSON(parts, "plan.json", agent.Run(ctx, engine), nil)
}

func collectUnits(ctx context.Context, parts *bundle.Bundle, node host.View) {
	if !node.Live() {
		parts.Note("units.txt and the journals were not collected: they need the running node, not --root")
		return
	}
	var states []byte
	for _, unit := range node.NodeServices() {
		switch status, err := node.Services.Status(ctx, unit); {
		case err != nil:
			parts.Note("units.txt lacks %s: %v", unit, err)
		case !status.Exists:
			states = fmt.Appendf(states, "%s: not installed\n", unit)
			continue
		default:
			states = fmt.Appendf(states, "%s: %s, enabled %t, PID %d, started %s\n",
				unit, status.Detail, status.Enabled, status.PID, status.Since.UTC().Format(time.RFC3339))
		}
		lines, err := node.Services.Log(ctx, unit, time.Time{})
		parts.Add("journal/"+unit+".log", []byte(strings.Join(append(lines, ""), "\n")), err)
	}
	parts.Add("units.txt", states, nil)
}
