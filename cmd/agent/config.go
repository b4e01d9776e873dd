package main

import (
	"context"

	"github.com/spf13/cobra"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/cloudinit"
	"azure-node-agent/agent/config/schema"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/secret"
	"azure-node-agent/cmd/agent/internal/display"
	"azure-node-agent/steps"
)

func configCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "config",
		Short:   "Check, show and describe the config",
		Example: "  agent config validate --config node.yaml",
	}
	command.AddCommand(
		validateCommand(), viewCommand(), schemaCommand(), cloudInitCommand(), userDataCommand(), importCommand(),
	)
	return command
}

func validateCommand() *cobra.Command {
	command := newConfigReader("validate",
		"Report every error in a config, without touching the node or the network",
		"  agent config validate --config base.yaml --config pool.yaml")
	output := addOutputFlag(command.Command)
	strict := command.Flags().Bool("strict", false, "fail on warnings too")
	command.RunE = command.target.body(func(ctx context.Context, node host.Host) error {
		options, findings, err := command.load(ctx, node)
		if err == nil {
			findings = append(findings, options.Config.CheckDiscoveryFile(options.Host.ReadReferenced)...)
			findings = append(findings, options.Config.CheckFileReferences(options.Host.ReadReferenced)...)
			if err = findings.Err(); err == nil && *strict && len(findings.Warnings()) > 0 {
				err = fault.New(fault.Usage, "the config has warnings, and --strict allows none")
			}
		} else {
			findings = config.Findings{{Severity: config.SeverityError, Message: err.Error()}}
		}
		if output.isJSON() {
			return printFindings(findings, err)
		}
		logWarnings(findings)
		return printBytes([]byte("the config is valid\n"), err)
	})
	return command.Command
}

func printFindings(findings config.Findings, failure error) error {
	shown := append(append(config.Findings{}, findings.Errors()...), findings.Warnings()...)
	for i := range shown {
		shown[i].Message = secret.Redact(shown[i].Message)
	}
	return exitWith(fault.CodeOf(failure), printBytes(display.JSON(struct {
		Valid    bool            `json:"valid"`
		Findings config.Findings `json:"findings"`
	}{failure == nil, shown})))
}

func viewCommand() *cobra.Command {
	command := newConfigReader("view", "Print the effective config, with secrets masked",
		"  agent config view --config base.yaml --config pool.yaml")
	output := addOutputFlag(command.Command, "yaml")
	return command.withValid(func(_ context.Context, options steps.Options) error {
		if output.isJSON() {
			return printBytes(options.Config.View().JSON())
		}
		return printBytes(options.Config.View().YAML())
	})
}

func schemaCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "schema",
		Short:   "Print NodeConfig's JSON Schema, for editors and CI",
		Example: "  agent config schema > nodeconfig.schema.json",
		RunE:    func(*cobra.Command, []string) error { return printBytes(schema.JSON()) },
	}
	// Both formats are the same JSON; the flag is there for scripts that always pass it.
	addOutputFlag(command)
	return command
}

func cloudInitCommand() *cobra.Command {
	command := newConfigReader("cloud-init",
		"Print a #cloud-config that writes the config and runs the agent",
		"  agent config cloud-init --config node.yaml > custom-data.yaml")
	// The document is for a Linux VM, wherever it is made.
	command.target.os.value = string(host.Linux)
	return command.withValid(func(_ context.Context, options steps.Options) error {
		if options.Host.OS != host.Linux {
			return fault.New(fault.Usage, "a Windows VM has no cloud-init").
				Fix("give it the config itself, as custom data or user data")
		}
		document, findings := cloudinit.Render(options.Config)
		logWarnings(findings)
		return printBytes(document, findings.Err())
	})
}
