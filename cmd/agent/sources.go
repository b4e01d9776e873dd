package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"azure-node-agent/agent"
	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/load"
	"azure-node-agent/steps"
)

var loader = steps.Loader{Log: log}

// engineFor returns the engine's options for a node. Its Load repeats the source that it is given.
func engineFor(node host.Host) agent.Options {
	return agent.Options{
		Host: node, Log: log, Load: loader.Graph, LoadRevision: loader.Revision, Refreshers: steps.Refreshers(node.View()),
	}
}

// configFlags say where the config comes from.
type configFlags struct {
	sources  []string
	imdsFile string
	cse      cseFlags
	join     joinFlags
	// args are the command's arguments, for the endpoint of a pasted join command.
	args []string
	// optional lets a command work with no config at all.
	optional bool
}

func (f *configFlags) register(command *cobra.Command) {
	f.registerSources(command)
	f.cse.register(command.Flags())
}

func (f *configFlags) registerSources(command *cobra.Command) {
	flags := command.Flags()
	flags.StringArrayVarP(&f.sources, "config", "c", nil,
		"a `SOURCE`: file, directory, - or imds: (user data); repeatable, later wins (default "+
			host.Local().Paths.ConfigFile+", then config.d)")
	flags.StringVar(&f.imdsFile, "imds-file", "", "use a recorded /metadata/instance `FILE` in place of IMDS")
}

func (f *configFlags) request() (load.Request, error) {
	cse, err := f.cse.request()
	return load.Request{Configs: f.sources, IMDSFile: f.imdsFile, CSE: cse, Join: f.join.request(f.args)}, err
}

// load returns what the steps plan from and all that is wrong with it. The error is for sources
// that cannot be read.
func (f *configFlags) load(ctx context.Context, node host.View) (steps.Options, config.Findings, error) {
	request, err := f.request()
	if err != nil {
		return steps.Options{Host: node, Log: log}, nil, err
	}
	options, findings, err := loader.Config(ctx, node, request)
	if f.optional && errors.Is(err, load.ErrNoConfig) {
		options.Config, err = &config.NodeConfig{}, nil
	}
	return options, findings, err
}

// loadValid is load for commands that need a valid config. It logs the warnings.
func (f *configFlags) loadValid(ctx context.Context, node host.View) (steps.Options, error) {
	options, findings, err := f.load(ctx, node)
	if err != nil {
		return options, err
	}
	for _, warning := range findings.Warnings() {
		log.Warn(warning.String())
	}
	return options, findings.Err()
}
