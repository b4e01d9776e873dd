package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// choice is a flag with a fixed set of values. The first is the default.
type choice struct {
	value   string
	allowed []string
}

func newChoice(allowed ...string) *choice { return &choice{value: allowed[0], allowed: allowed} }

func (c *choice) String() string { return c.value }

func (c *choice) Type() string { return strings.Join(c.allowed, "|") }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("it must be one of %s", strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}

func (c *choice) register(command *cobra.Command, flags *pflag.FlagSet, name, shorthand, usage string) {
	flags.VarP(c, name, shorthand, usage)
	_ = command.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(c.allowed, cobra.ShellCompDirectiveNoFileComp))
}

const formatJSON = "json"

// outputFlag adds --output, with text, JSON and any further formats.
func outputFlag(command *cobra.Command, more ...string) *choice {
	output := newChoice(append([]string{"text", formatJSON}, more...)...)
	output.register(command, command.Flags(), "output", "o", "the format of the result")
	return output
}

func printJSON[T any](out io.Writer, value T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func printBytes(content []byte, err error) error {
	if err == nil {
		_, err = os.Stdout.Write(content)
	}
	return err
}
