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
	"azure-node-agent/cmd/agent/internal/display"
)

// exitStatus ends a command that has already said all there is to say.
type exitStatus fault.Code

func (exitStatus) Error() string { return "failed" }

func (s exitStatus) ExitCode() fault.Code { return fault.Code(s) }

// exitWith ends a command that has printed its result. A failure in that outranks a failure to print it.
func exitWith(code fault.Code, printErr error) error {
	if code != fault.OK {
		return exitStatus(code)
	}
	return printErr
}

// documentCommands print a file for the user to keep, which a failure must not stand in for.
var documentCommands = []string{"view", "schema"}

// execute runs the command line, and prints its error. Under --output json, a command that fails before
// it has a result of its own gets one.
func execute(ctx context.Context) error {
	started := time.Now()
	command, err := rootCommand().ExecuteContextC(ctx)
	if err == nil || errors.As(err, new(exitStatus)) {
		return err
	}
	if asksForJSON(os.Args[1:]) && !slices.Contains(documentCommands, command.Name()) {
		_ = printBytes(display.JSON(report.Run{
			Result: report.ResultFailed, ExitCode: fault.CodeOf(err), StartedAt: started, Steps: []report.Step{},
			Error: secret.Redact(err.Error()), Remedy: secret.Redact(fault.RemedyOf(err)),
		}))
	}
	display.Error(os.Stderr, err)
	return err
}

// asksForJSON reads the arguments anew, because cobra stops at the first mistake.
func asksForJSON(args []string) (asks bool) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.BoolP("help", "h", false, "")
	flags.FuncP("output", "o", "", func(format string) error {
		asks = format == "json" || asks && format != "text"
		return nil
	})
	_ = flags.Parse(args)
	return asks
}
