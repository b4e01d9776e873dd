package main

import (
	"context"
	"path/filepath"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
)

// targetFlags say which machine a command is about, and for how long.
type targetFlags struct {
	root    string
	timeout time.Duration
	os      *choice
	command *cobra.Command
	// planning is set by a command that needs no node, and so may be about another OS without --root.
	planning bool
}

func addTargetFlags(command *cobra.Command) *targetFlags {
	f, flags := &targetFlags{command: command}, command.Flags()
	flags.StringVar(&f.root, "root", "", "treat `DIR` as /, and touch no service, user or kernel setting")
	flags.DurationVar(&f.timeout, "timeout", 15*time.Minute, "the overall deadline")
	_ = command.MarkFlagDirname("root")
	f.os = addChoice(command, flags, "os", "", "the node's operating system, if it is not this machine's",
		string(host.Linux), string(host.Windows))
	f.os.value = string(host.Local().OS)
	flags.Lookup("os").DefValue = f.os.value
	return f
}

// nodeWork is what a command does with the host. Its context ends at the deadline.
type nodeWork func(ctx context.Context, node host.Host) error

// body is open, for a command that has nothing to do before.
func (f *targetFlags) body(work nodeWork) func(*cobra.Command, []string) error {
	return func(*cobra.Command, []string) error { return f.open(work) }
}

// open does the work on the host that the flags name.
func (f *targetFlags) open(work nodeWork) error {
	node := host.Host{Layout: host.LayoutOf(host.OS(f.os.value))}
	system, closeSystem := thisSystem()
	defer closeSystem()
	switch {
	case f.timeout <= 0:
		return fault.New(fault.Usage, "--timeout must be positive")
	case f.root != "":
		root, err := filepath.Abs(f.root)
		if err != nil {
			return err
		}
		node.Files = host.Disk{Layout: node.Layout, Root: root}
	case f.command.Flags().Changed("root"):
		// An unset shell variable must not turn a rehearsal into the real thing.
		return fault.New(fault.Usage, "--root is empty").Fix("name a folder, or leave the flag out")
	case string(node.OS) == runtime.GOOS:
		node.Files, node.System = host.Disk{Layout: node.Layout}, system
	case f.planning:
		node.Files = host.Blank(node.Layout)
	case string(host.Local().OS) != runtime.GOOS:
		return fault.New(fault.Usage, "`%s` is for a node, and a machine that runs %s cannot be one",
			f.command.CommandPath(), runtime.GOOS).
			Fix("run it on the node; `agent pool`, `agent config` and `agent run --dry-run` work here")
	default:
		remedy := "add --root DIR, the folder that holds the node's files"
		if f.command.Flags().Lookup("dry-run") != nil {
			remedy += ", or --dry-run"
		}
		return fault.New(fault.Usage, "--os %s cannot be about this machine, which runs %s", node.OS, runtime.GOOS).
			Fix("%s", remedy)
	}
	late := fault.New(fault.Deadline, "the deadline of %s has passed", f.timeout).
		Fix("raise --timeout, or remove what holds the step up")
	ctx, cancel := context.WithTimeoutCause(f.command.Context(), f.timeout, late)
	defer cancel()
	return work(ctx, node)
}
