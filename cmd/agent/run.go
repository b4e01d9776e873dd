package main

import (
	"context"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"azure-node-agent/agent"
	"azure-node-agent/agent/daemon"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/load"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/store"
)

const flagAgain = "again"

func runCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "run [api-server-endpoint]",
		Short: "Bring the node to its config, once",
		Long: `Bring the node to its config, once.

Only what differs is changed, and a service restarts only if its files changed.
It also takes the arguments of kubeadm join. With no config named, on a node
that agent join made, it repeats that join.`,
		Example: `  agent run
  agent run --dry-run --config node.yaml
  agent run --config node.yaml --root ./out --imds-file instance.json
  agent run 10.0.0.4:6443 --token TOKEN --discovery-token-ca-cert-hash sha256:HASH`,
		Args: cobra.ArbitraryArgs,
	}
	sources := addConfigFlags(command)
	return provisioning(command, sources.request)
}

// provisioning gives run or join the flags and the work that the two share.
func provisioning(command *cobra.Command, sources func() (load.Request, error)) *cobra.Command {
	flags := command.Flags()
	change, join := addChangeFlags(command), addJoinFlags(flags)
	var selection store.Selection
	flags.StringSliceVar(&selection.Only, "only", nil, "run only these `STEPS`")
	flags.StringSliceVar(&selection.Skip, "skip", nil, "leave these `STEPS` out")
	_ = command.RegisterFlagCompletionFunc("only", completeSteps)
	_ = command.RegisterFlagCompletionFunc("skip", completeSteps)
	flags.BoolVar(&loader.Offline, "offline", false,
		"with --dry-run or --root, do not ask the cluster, and mark what only it knows as unknown")
	resume := flags.Bool("resume", false, "continue a run that a reboot held")
	_ = flags.MarkHidden("resume")
	again := flags.Bool(flagAgain, false, "repeat the latest run, with every step")
	_ = flags.MarkHidden(flagAgain)

	loadGraph := func(ctx context.Context, node host.View, latest store.Source) (agent.Graph, error) {
		request, err := sources()
		if err != nil {
			return agent.Graph{}, err
		}
		request.Join, request.DryRun, request.FromUserData = join.value(), change.dryRun, latest.Request.FromUserData
		if args := request.Join.Args; request.Kubeadm != nil && len(args) > 1 {
			// They are not shown: one may be a token that lost its flag.
			log.Warnf("only the first of %d arguments is used, as the endpoint", len(args))
			request.Join.Args = args[:1]
		}
		if *resume && request.IsDefault() {
			latest.Request.SetEnvironment()
			return loader.Graph(ctx, node, latest)
		}
		if request = request.After(latest.Request, *again); request.Repeat {
			request.SetEnvironment()
		}
		if turn := daemon.ReadNotes(node).Rollout; turn != "" {
			log.Warnf("this run waits for no turn, and has no soak, though %s", turn)
		}
		return loader.Graph(ctx, node, store.Source{Request: request, Selection: selection})
	}
	command.RunE = func(*cobra.Command, []string) error {
		changesNothing, err := join.check()
		if err != nil {
			return err
		}
		change.dryRun = change.dryRun || changesNothing
		if flags.Changed("only") && len(selection.Only) == 0 {
			return fault.New(fault.Usage, "--only names no step").Fix("`agent steps` lists them")
		}
		if loader.Offline && !change.dryRun && isThisMachine(change.root) {
			return fault.New(fault.Usage, "--offline leaves out what a node needs from its cluster").
				Fix("add --dry-run, or --root with a folder other than /")
		}
		return change.perform(func(ctx context.Context, options agent.Options) report.Run {
			options.Load = loadGraph
			return agent.Run(ctx, options)
		})
	}
	return command
}

// isThisMachine is true without a --root, and for any path that leads to this machine's own root.
func isThisMachine(root string) bool {
	path, _ := filepath.Abs(root)
	folder, _ := os.Stat(path)
	own, _ := os.Stat("/")
	return root == "" || os.SameFile(folder, own)
}
