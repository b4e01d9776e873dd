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
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps"
)

func resetCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "reset",
		Short: "Drain the node, and remove its identity and all that the agent wrote",
		Long: `Drain the node, and remove its identity and all that the agent wrote.

The drain is left out if kubelet or the API server is away. If pods hold it up until
the deadline, nothing is reset and the command exits with 79.

Kubelet and the pods' containers are stopped, and volumes are unmounted. Files that
the agent replaced are restored. The config, the data in volumes and etcd's data
stay, as does the Node in the cluster: the last line says how to delete that.`,
		Example: "  agent reset --dry-run\n  agent reset --yes\n  agent reset --yes --no-drain",
	}
	change := addChangeFlags(command)
	yes := command.Flags().BoolP("yes", "y", false, "do not ask")
	noDrain := command.Flags().Bool("no-drain", false, "stop the pods without evicting them, whatever their budgets")
	command.RunE = func(*cobra.Command, []string) error {
		if !*yes && !change.dryRun && !confirm(command.Context(), "Reset "+cmp.Or(change.root, "this node")+"?") {
			return fault.New(fault.Usage, "the reset was not confirmed, so nothing changed").Fix("answer y, or pass --yes")
		}
		return reset(change, !*noDrain)
	}
	return command
}

func reset(change *changeFlags, drain bool) error {
	var name string
	err := change.perform(func(ctx context.Context, options agent.Options) report.Run {
		node := options.Host.View()
		var first []resource.Step
		if name = steps.NodeName(node); drain {
			first = append(first, steps.DrainForReset(node, log))
		}
		return agent.Reset(ctx, options, steps.Reset, first...)
	})
	if err != nil || name == "" || change.dryRun {
		return err
	}
	// A node may not delete its own Node.
	line := "To remove the node from its cluster, run: kubectl delete node " + name
	if change.output.isJSON() {
		log.Info(line)
		return nil
	}
	return printBytes([]byte(line+"\n"), nil)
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
