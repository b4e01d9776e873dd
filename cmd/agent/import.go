package main

import (
	"context"

	"github.com/spf13/cobra"

	"azure-node-agent/agent/host"
)

const importHeader = `# Keeps this node as kubeadm left it. Remove a setting only after the takeover, to take the
# cluster's or the agent's default. The patch under kubelet.patches turns off defaults of the agent's.
`

func importCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "import",
		Short: "Print the config that keeps a node which kubeadm joined as it is",
		Long: `Print the config that keeps a node which kubeadm joined as it is.

It holds the node's name and each setting in which its kubelet differs from what
the cluster and the agent would give it. It holds no secret, and changes nothing.`,
		Example: "  agent config import > node.yaml && agent run --config node.yaml --dry-run",
	}
	target, output := addTargetFlags(command), addOutputFlag(command, "yaml")
	command.RunE = target.body(func(ctx context.Context, node host.Host) error {
		cfg, err := loader.Import(ctx, node.View())
		if err != nil {
			return err
		}
		if output.isJSON() {
			return printBytes(cfg.View().JSON())
		}
		document, err := cfg.View().YAML()
		return printBytes(append([]byte(importHeader), document...), err)
	})
	return command
}
