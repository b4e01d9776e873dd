package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/steps/runtime/localdisks"
)

// localDisksTimeout allows for copying many images from a slow OS disk.
const localDisksTimeout = time.Hour

// localDisksCommand is what azure-node-agent-disks.service runs. It reads no config, since it must work at any boot.
func localDisksCommand() *cobra.Command {
	command := &cobra.Command{
		Use:       "local-disks USE...",
		Short:     "Mount containerd's and kubelet's folders from the local disks",
		Example:   "  agent local-disks containerd pods",
		Hidden:    true,
		ValidArgs: config.DiskUse("").Choices(),
		Args:      cobra.MatchAll(cobra.MinimumNArgs(1), cobra.OnlyValidArgs),
	}
	command.RunE = func(_ *cobra.Command, args []string) error {
		if host.Local().OS != host.Linux {
			return fault.New(fault.Usage, "local disks are for Linux nodes")
		} else if err := mayProvision(); err != nil {
			return err
		}
		uses := make([]config.DiskUse, len(args))
		for i, arg := range args {
			uses[i] = config.DiskUse(arg)
		}
		system, closeSystem := thisSystem()
		defer closeSystem()
		node := host.Host{Layout: host.Local(), Files: host.Disk{Layout: host.Local()}, System: system}
		late := fmt.Errorf("the local disks are not ready after %s", localDisksTimeout)
		ctx, cancel := context.WithTimeoutCause(command.Context(), localDisksTimeout, late)
		defer cancel()
		return localdisks.Prepare(ctx, node, log, uses)
	}
	return command
}
