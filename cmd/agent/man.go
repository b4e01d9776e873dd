//go:build manpages

package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

// The build tag keeps the Markdown renderer out of the shipped binary.
func init() { extraCommands = append(extraCommands, manCommand) }

func manCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "man DIR",
		Short:  "Write a manual page for each command into DIR",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			root := cmd.Root()
			root.DisableAutoGenTag = true
			header := &doc.GenManHeader{Section: "1", Source: "azure-node-agent " + version, Manual: "azure-node-agent manual"}
			return doc.GenManTree(root, header, args[0])
		},
	}
}
