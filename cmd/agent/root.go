package main

import (
	"errors"
	"fmt"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/cmd/agent/internal/display"
)

// extraCommands are added by files behind build tags.
var extraCommands []func() *cobra.Command

// log goes to standard error; results go to standard output.
var log = display.NewLogger()

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "agent",
		Short: "Turn an Azure VM into a Kubernetes node",
		Long: `Turn an Azure VM into a Kubernetes node.

The agent compares the machine with a NodeConfig and changes only what differs,
so it is safe to run again.`,
		Example: `  agent run --dry-run    # what would change, and why
  agent run              # provision this machine
  agent status           # how the last run went`,
		Version:       buildVersion().Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	level := addChoice(root, root.PersistentFlags(), "log-level", "", "what to log on standard error",
		"info", "debug", "trace", "warn", "error")
	root.PersistentPreRunE = func(*cobra.Command, []string) error {
		parsed, err := logrus.ParseLevel(level.value)
		log.SetLevel(parsed)
		return err
	}
	root.SetFlagErrorFunc(flagError)

	root.AddCommand(
		runCommand(), joinCommand(), daemonCommand(), statusCommand(), stepsCommand(), configCommand(),
		manifestsCommand(), doctorCommand(), bundleCommand(), rollbackCommand(), resetCommand(), versionCommand(),
		drainCommand(), uncordonCommand(), poolCommand(), isolateCommand(), localDisksCommand(), bootHookCommand(),
	)
	for _, command := range extraCommands {
		root.AddCommand(command())
	}
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	finishCommands(root)
	return root
}

// finishCommands makes every misuse exit 2, and gives cobra's own commands their examples.
func finishCommands(command *cobra.Command) {
	switch {
	case command.Name() == "help":
		command.Example = "  agent help run"
		command.Args = knownTopic
		return
	case command.Name() == "completion":
		command.Example = "  source <(agent completion bash)"
	case command.HasParent() && command.Parent().Name() == "completion":
		command.Example = fmt.Sprintf("  agent completion %s > agent.%[1]s", command.Name())
	}

	checkArgs := command.Args
	if command.HasSubCommands() {
		checkArgs = unknownCommand
		command.RunE = func(command *cobra.Command, _ []string) error { return command.Help() }
	} else if checkArgs == nil {
		checkArgs = cobra.MaximumNArgs(0)
	}
	command.Args = func(command *cobra.Command, args []string) error {
		return usageError(command, checkArgs(command, args))
	}
	for _, child := range command.Commands() {
		finishCommands(child)
	}
}

func knownTopic(help *cobra.Command, args []string) error {
	// Find fails only for an unknown command, which is then what is left.
	topic, left, _ := help.Root().Find(args)
	return usageError(topic, unknownCommand(topic, left))
}

func unknownCommand(parent *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var names []string
	for _, child := range parent.Commands() {
		names = append(names, child.Name())
	}
	if near := config.Suggest(args[0], names); near != "" {
		return fmt.Errorf("unknown command %q; did you mean %s?", args[0], near)
	}
	return fmt.Errorf("unknown command %q", args[0])
}

// flagError names an unknown command before the flags that were meant for it, and repeats no value.
func flagError(command *cobra.Command, err error) error {
	unknown, isUnknown := errors.AsType[*pflag.NotExistError](err)
	switch args := command.Flags().Args(); {
	case command.HasSubCommands() && len(args) > 0:
		err = unknownCommand(command, args)
	case isUnknown && unknown.GetSpecifiedShortnames() != "":
		// pflag would quote all of -token=SECRET.
		err = fmt.Errorf("unknown flag: -%s; a long flag starts with two dashes", unknown.GetSpecifiedName())
	case isUnknown:
		var names []string
		command.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		if near := config.Suggest(unknown.GetSpecifiedName(), names); near != "" {
			err = fmt.Errorf("%w; did you mean --%s?", err, near)
		}
	}
	return usageError(command, err)
}

func usageError(command *cobra.Command, err error) error {
	if err == nil {
		return nil
	}
	return fault.New(fault.Usage, "%w", err).Fix("see `%s --help`", command.CommandPath())
}
