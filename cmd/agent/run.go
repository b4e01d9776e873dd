package main

import (
	"context"

	"github.com/spf13/cobra"

	"azure-node-agent/agent"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/store"
)

type runFlags struct {
	changeFlags
	config    configFlags
	selection store.Selection
	resume    bool
}

func runCommand() *cobra.Command {
	var f runFlags
	command := &cobra.Command{
		Use:   "run [api-server-endpoint]",
		Short: "Bring the node to its config, once",
		Long: `Bring the node to its config, once.

Only what differs is changed, and a service restarts only if its files changed.
The endpoint and the discovery flags are those of kubeadm join.`,
		Example: `  agent run
  agent run --dry-run --config node.yaml
  agent run --config node.yaml --root ./out --imds-file instance.json
  agent run 10.0.0.4:6443 --token TOKEN --discovery-token-ca-cert-hash sha256:HASH`,
		Args: cobra.ArbitraryArgs,
		RunE: func(_ *cobra.Command, args []string) error {
			f.config.args = args
			return f.run()
		},
	}
	f.register(command)
	f.config.register(command)
	flags := command.Flags()
	f.config.join.register(flags)
	flags.StringSliceVar(&f.selection.Only, "only", nil, "run only these `STEPS`")
	flags.StringSliceVar(&f.selection.Skip, "skip", nil, "leave these `STEPS` out")
	flags.BoolVar(&f.resume, "resume", false, "continue a run that a reboot held")
	_ = flags.MarkHidden("resume")
	for _, name := range []string{"only", "skip"} {
		_ = command.RegisterFlagCompletionFunc(name, completeSteps)
	}
	return command
}

func (f *runFlags) run() error {
	if f.target.command.Flags().Changed("only") && len(f.selection.Only) == 0 {
		return fault.New(fault.Usage, "--only names no step").Fix("`agent steps` lists them")
	}
	return f.perform(func(ctx context.Context, options agent.Options) report.Run {
		options.Load = f.load
		return agent.Run(ctx, options)
	})
}

func (f *runFlags) load(ctx context.Context, node host.View, latest store.Source) (agent.Graph, error) {
	request, err := f.config.request()
	if err != nil {
		return agent.Graph{}, err
	}
	if f.resume && request.IsDefault() {
		latest.Request.SetEnvironment()
		return loader.Graph(ctx, node, latest)
	}
	return loader.Graph(ctx, node, store.Source{Request: request, Selection: f.selection})
}
