package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"azure-node-agent/cmd/agent/internal/display"
)

// choice is a flag with a fixed set of values. The first is the default.
type choice struct {
	value   string
	allowed []string
}

func (c *choice) String() string { return c.value }

func (c *choice) Type() string { return strings.Join(c.allowed, "|") }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("it must be one of %s", strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}

func addChoice(command *cobra.Command, flags *pflag.FlagSet, name, short, usage string, allowed ...string) *choice {
	c := &choice{value: allowed[0], allowed: allowed}
	flags.VarP(c, name, short, usage)
	_ = command.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))
	return c
}

// outputFlag is the format of a command's result.
type outputFlag struct{ *choice }

// addOutputFlag offers text, JSON and any further formats.
func addOutputFlag(command *cobra.Command, more ...string) outputFlag {
	formats := append([]string{"text", "json"}, more...)
	return outputFlag{addChoice(command, command.Flags(), "output", "o", "the format of the result", formats...)}
}

func (o outputFlag) isJSON() bool { return o.value == "json" }

// print shows a result in the form that was asked for.
func (o outputFlag) print(asJSON any, asText []byte) error {
	if o.isJSON() {
		return printBytes(display.JSON(asJSON))
	}
	return printBytes(asText, nil)
}

func printBytes(content []byte, err error) error {
	if err == nil {
		_, err = os.Stdout.Write(content)
	}
	return err
}
