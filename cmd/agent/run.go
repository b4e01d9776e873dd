package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"azure-node-agent/agent"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
)

const resumeFlag = "resume"

type runFlags struct {
	changeFlags
	config     configFlags
	only, skip []string
	resume     bool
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
	flags.StringSliceVar(&f.only, "only", nil, "run only these `STEPS`")
	flags.StringSliceVar(&f.skip, "skip", nil, "leave these `STEPS` out")
	flags.BoolVar(&f.resume, resumeFlag, false, "continue a run that a reboot held")
	_ = flags.MarkHidden(resumeFlag)
	for _, name := range []string{"only", "skip"} {
		_ = command.RegisterFlagCompletionFunc(name, completeSteps)
	}
	return command
}

func (f *runFlags) run() error {
	if f.target.command.Flags().Changed("only") && len(f.only) == 0 {
		return fault.New(fault.Usage, "--only names no step").Fix("`agent steps` lists them")
	}
	return f.perform(func(ctx context.Context, options agent.Options) agent.Report {
		options.Load, options.Only, options.Skip = f.load, f.only, f.skip
		return agent.Run(ctx, options)
	})
}

func (f *runFlags) load(ctx context.Context, node host.View) (agent.Graph, error) {
	graph, err := f.config.graph(ctx, node, f.repeatable())
	if f.resume && err == nil {
		// The daemon goes on following the held run's sources, not their copy.
		var held agent.Standing
		held, err = agent.ReadStanding(ctx, agent.Options{Host: host.Host{Layout: node.Layout, Files: host.Disk{Layout: node.Layout}}, Log: log})
		graph.Origin = held.Origin
	}
	return graph, err
}

// repeatable returns the flags that a resumed run needs beside the config.
func (f *runFlags) repeatable() []string {
	flags := []string{"--" + resumeFlag, "--timeout=" + f.target.timeout.String()}
	if f.config.imdsFile != "" {
		flags = append(flags, "--imds-file="+absolute(f.config.imdsFile))
	}
	if len(f.only) > 0 {
		flags = append(flags, "--only="+strings.Join(f.only, ","))
	}
	if len(f.skip) > 0 {
		flags = append(flags, "--skip="+strings.Join(f.skip, ","))
	}
	return flags
}
