package main

import (
	"github.com/spf13/cobra"

	"azure-node-agent/agent/host"
)

// isolateCommand is for kubelet's unit. It takes no lock, since a run that starts kubelet holds that.
func isolateCommand() *cobra.Command {
	return &cobra.Command{
		Use: "isolate", Hidden: true,
		Short:   "Close to pods what the last run closed, as kubelet's unit does before each start",
		Example: "  agent isolate",
		RunE: func(*cobra.Command, []string) error {
			if err := mayProvision(); err != nil {
				return err
			}
			layout, kernel := host.LayoutOf(host.Linux), host.LinuxKernel{}
			// After a reset the file is gone, while systemd may still hold the drop-in.
			closed, err := host.Host{Layout: layout, Files: host.Disk{Layout: layout}}.View().ClosedToPods()
			if closed == nil {
				return err
			}
			has, err := kernel.HasFirewall(closed)
			if err == nil && !has {
				err = kernel.SetFirewall(closed)
			}
			return host.FirewallFault(err)
		},
	}
}
