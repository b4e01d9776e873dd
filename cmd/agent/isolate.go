package main

import "github.com/spf13/cobra"

func isolateCommand() *cobra.Command {
	return &cobra.Command{Use: "isolate", Short: "Not built yet", Example: "  agent isolate", Hidden: true}
}
