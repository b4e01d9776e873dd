package main

import "github.com/spf13/cobra"

func drainCommand() *cobra.Command {
	return &cobra.Command{Use: "drain", Short: "Not built yet", Example: "  agent drain", Hidden: true}
}

func uncordonCommand() *cobra.Command {
	return &cobra.Command{Use: "uncordon", Short: "Not built yet", Example: "  agent uncordon", Hidden: true}
}
