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

func (f *targetFlags) register(command *cobra.Command) {
	f.command = command
	command.Flags().StringVar(&f.root, "root", "", "treat `DIR` as /, and touch no service, user or kernel setting")
	command.Flags().DurationVar(&f.timeout, "timeout", 15*time.Minute, "the overall deadline")
	_ = command.MarkFlagDirname("root")
	f.os = newChoice(string(host.Linux), string(host.Windows))
	f.os.value = string(host.Local().OS)
	f.os.register(command, command.Flags(), "os", "", "the node's operating system, if it is not this machine's")
}

// open returns the host, and a context that ends at the deadline. The caller must call done.
func (f *targetFlags) open() (ctx context.Context, node host.Host, done func(), err error) {
	switch {
	case f.timeout <= 0:
		return nil, node, nil, fault.New(fault.Usage, "--timeout must be positive")
	case f.root == "" && f.command.Flags().Changed("root"):
		// An unset shell variable must not turn a rehearsal into the real thing.
		return nil, node, nil, fault.New(fault.Usage, "--root is empty").Fix("name a folder, or leave the flag out")
	}
	node.Layout = host.LayoutOf(host.OS(f.os.value))
	disk := host.Disk{Layout: node.Layout}
	system, closeSystem := thisSystem()
	switch {
	case f.root != "":
		if disk.Root, err = filepath.Abs(f.root); err != nil {
			return nil, node, nil, err
		}
		node.Files = disk
	case node.OS == host.Local().OS:
		node.Files, node.System = disk, system
	case f.planning:
		node.Files = host.Blank(node.Layout)
	default:
		return nil, node, nil, f.otherOS()
	}

	late := fault.New(fault.Deadline, "the deadline of %s has passed", f.timeout).Fix("raise --timeout, or remove what holds the step up")
	ctx, cancel := context.WithTimeoutCause(f.command.Context(), f.timeout, late)
	return ctx, node, func() { cancel(); closeSystem() }, nil
}

// requirePrivileges refuses a run on the machine itself that could not finish.
func (f *targetFlags) requirePrivileges() error {
	if f.root != "" {
		return nil
	}
	return mayProvision()
}

func (f *targetFlags) otherOS() error {
	remedy := "add --root DIR, the folder that holds the node's files"
	if f.command.Flags().Lookup("dry-run") != nil {
		remedy += ", or --dry-run"
	}
	return fault.New(fault.Usage, "--os %s cannot be about this machine, which runs %s", f.os.value, runtime.GOOS).Fix("%s", remedy)
}
