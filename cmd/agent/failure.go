package main

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/secret"
)

// documentCommands print a file for the user to keep, which a failure must not stand in for.
var documentCommands = []string{"view", "schema"}

// execute runs the command line. Under --output json, a command that fails before it has a result
// of its own gets one.
func execute(ctx context.Context) error {
	started := time.Now()
	command, err := rootCommand().ExecuteContextC(ctx)
	if err == nil || errors.As(err, new(exitStatus)) || !asksForJSON(os.Args[1:]) || slices.Contains(documentCommands, command.Name()) {
		return err
	}
	_ = printJSON(os.Stdout, report.Run{
		Result: report.ResultFailed, ExitCode: fault.CodeOf(err), StartedAt: started, Steps: []report.Step{},
		Error: secret.Redact(err.Error()), Remedy: secret.Redact(fault.RemedyOf(err)),
	})
	return err
}

// asksForJSON reads the arguments anew, because cobra stops at the first mistake.
func asksForJSON(args []string) (asks bool) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.BoolP("help", "h", false, "")
	flags.FuncP("output", "o", "", func(format string) error {
		asks = format == formatJSON || asks && format != "text"
		return nil
	})
	_ = flags.Parse(args)
	return asks
}
