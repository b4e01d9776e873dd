package main

import "github.com/spf13/cobra"

func localDisksCommand() *cobra.Command {
	return &cobra.Command{Use: "local-disks", Short: "Not built yet", Example: "  agent local-disks", Hidden: true}
}
