package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"azure-node-agent/agent"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/report"
	"azure-node-agent/steps"
)

func resetCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "reset",
		Short: "Stop kubelet, and remove the node's identity and all that the agent wrote",
		Long: `Stop kubelet, and remove the node's identity and all that the agent wrote.

Files that the agent replaced are restored. The config, running containers and
etcd's data stay, as does the Node in the cluster.`,
		Example: "  agent reset --dry-run\n  agent reset --yes",
	}
	change := addChangeFlags(command)
	yes := command.Flags().BoolP("yes", "y", false, "do not ask")
	command.RunE = func(*cobra.Command, []string) error {
		if !*yes && !change.dryRun && !confirm(command.Context(), "Reset "+cmp.Or(change.root, "this node")+"?") {
			return fault.New(fault.Usage, "the reset was not confirmed, so nothing changed").Fix("answer y, or pass --yes")
		}
		return change.perform(func(ctx context.Context, options agent.Options) report.Run {
			return agent.Reset(ctx, options, steps.Reset)
		})
	}
	return command
}

func confirm(ctx context.Context, question string) bool {
	_, _ = fmt.Fprint(os.Stderr, question+" [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}
