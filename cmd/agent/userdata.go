package main

import "github.com/spf13/cobra"

func userDataCommand() *cobra.Command {
	return &cobra.Command{Use: "user-data", Short: "Not built yet", Example: "  agent user-data", Hidden: true}
}
