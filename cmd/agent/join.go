package main

import "github.com/spf13/cobra"

func joinCommand() *cobra.Command {
	return &cobra.Command{Use: "join", Short: "Not built yet", Example: "  agent join", Hidden: true}
}
