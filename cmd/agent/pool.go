package main

import "github.com/spf13/cobra"

func poolCommand() *cobra.Command {
	return &cobra.Command{Use: "pool", Short: "Not built yet", Example: "  agent pool", Hidden: true}
}
