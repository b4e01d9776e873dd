package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/cloudinit"
	"azure-node-agent/agent/config/schema"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/plaintext"
	"azure-node-agent/agent/secret"
	"azure-node-agent/steps"
)

func configCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "config",
		Short:   "Check, show and describe the config",
		Example: "  agent config validate --config node.yaml",
	}
	command.AddCommand(validateCommand(), viewCommand(), schemaCommand(), cloudInitCommand())
	return command
}

// commandBody is what cobra runs.
type commandBody = func(*cobra.Command, []string) error

// onNode is the body of a command that reads a config. Its arguments are more sources.
func onNode(target *targetFlags, sources *configFlags, use func(context.Context, host.View) error) commandBody {
	return func(_ *cobra.Command, files []string) error {
		ctx, node, done, err := target.open()
		if err != nil {
			return err
		}
		defer done()
		sources.sources = append(sources.sources, files...)
		return use(ctx, node.View())
	}
}

// withConfig is onNode for a command that needs the config to be valid.
func withConfig(target *targetFlags, sources *configFlags, use func(context.Context, steps.Options) error) commandBody {
	return onNode(target, sources, func(ctx context.Context, node host.View) error {
		options, err := sources.loadValid(ctx, node)
		if err != nil {
			return err
		}
		return use(ctx, options)
	})
}

// configReader returns a command that takes config sources as flags or as arguments.
func configReader(name, short, example string) (*cobra.Command, *targetFlags, *configFlags) {
	command := &cobra.Command{Use: name + " [source...]", Short: short, Example: example, Args: cobra.ArbitraryArgs}
	target, sources := &targetFlags{planning: true}, &configFlags{}
	target.register(command)
	sources.register(command)
	return command, target, sources
}

func validateCommand() *cobra.Command {
	command, target, sources := configReader("validate",
		"Report every error in a config, without touching the node or the network",
		"  agent config validate --config base.yaml --config pool.yaml")
	output := outputFlag(command)
	command.RunE = onNode(target, sources, func(ctx context.Context, node host.View) error {
		options, findings, err := sources.load(ctx, node)
		if err == nil {
			findings = append(findings, options.Config.CheckDiscoveryFile(func(path string) ([]byte, error) {
				// As in a run, the node's own file comes first.
				if options.Host.Exists(path) {
					return options.Host.Files.ReadFile(path)
				}
				return plaintext.ReadFile(path)
			})...)
			err = findings.Err()
		} else {
			findings = config.Findings{{Severity: config.SeverityError, Message: err.Error()}}
		}
		if output.value == formatJSON {
			return printFindings(findings, err)
		}
		for _, warning := range findings.Warnings() {
			log.Warn(warning.String())
		}
		if err == nil {
			_, err = fmt.Println("the config is valid")
		}
		return err
	})
	return command
}

func printFindings(findings config.Findings, failure error) error {
	shown := append(append(config.Findings{}, findings.Errors()...), findings.Warnings()...)
	for i := range shown {
		shown[i].Message = secret.Redact(shown[i].Message)
	}
	err := printJSON(os.Stdout, struct {
		Valid    bool            `json:"valid"`
		Findings config.Findings `json:"findings"`
	}{failure == nil, shown})
	if failure != nil {
		return exitStatus(fault.CodeOf(failure))
	}
	return err
}

func viewCommand() *cobra.Command {
	command, target, sources := configReader("view", "Print the effective config, with secrets masked",
		"  agent config view --config base.yaml --config pool.yaml")
	output := outputFlag(command, "yaml")
	command.RunE = withConfig(target, sources, func(_ context.Context, options steps.Options) error {
		if output.value == formatJSON {
			return printBytes(options.Config.View().JSON())
		}
		return printBytes(options.Config.View().YAML())
	})
	return command
}

func schemaCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "schema",
		Short:   "Print NodeConfig's JSON Schema, for editors and CI",
		Example: "  agent config schema > nodeconfig.schema.json",
		RunE:    func(*cobra.Command, []string) error { return printBytes(schema.JSON()) },
	}
	// Both formats are the same JSON; the flag is there for scripts that always pass it.
	outputFlag(command)
	return command
}

func cloudInitCommand() *cobra.Command {
	command, target, sources := configReader("cloud-init",
		"Print a #cloud-config that writes the config and runs the agent",
		"  agent config cloud-init --config node.yaml > custom-data.yaml")
	// The document is for a Linux VM, wherever it is made.
	target.os.value = string(host.Linux)
	command.RunE = withConfig(target, sources, func(_ context.Context, options steps.Options) error {
		if options.Host.OS != host.Linux {
			return fault.New(fault.Usage, "a Windows VM has no cloud-init").
				Fix("give it the config itself, as custom data or user data")
		}
		document, findings := cloudinit.Render(options.Config)
		for _, warning := range findings.Warnings() {
			log.Warn(warning.String())
		}
		return printBytes(document, findings.Err())
	})
	return command
}
