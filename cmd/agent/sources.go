package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/load"
	"azure-node-agent/metadata"
	"azure-node-agent/steps"
)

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

// newLoader gives the loader what it needs of the steps.
func newLoader(node host.View) load.Loader {
	return load.Loader{
		Host: node, Log: log,
		FetchInstance: func(ctx context.Context, cfg *config.NodeConfig) (*metadata.Instance, error) {
			return steps.FetchInstance(ctx, cfg, log)
		},
		Validate: func(loaded load.Loaded) config.Findings { return steps.Validate(stepOptions(node, loaded)) },
	}
}

func stepOptions(node host.View, loaded load.Loaded) steps.Options {
	return steps.Options{Config: loaded.Config, Host: node, Instance: loaded.Instance, Log: log}
}

// load returns what the steps plan from and all that is wrong with it. The error is for sources
// that cannot be read.
func (f *configFlags) load(ctx context.Context, node host.View) (steps.Options, config.Findings, error) {
	var loaded load.Loaded
	request, err := f.request()
	if err == nil {
		loaded, err = newLoader(node).Load(ctx, request)
	}
	if f.optional && errors.Is(err, load.ErrNoConfig) {
		loaded.Config, err = &config.NodeConfig{}, nil
	}
	return stepOptions(node, loaded), loaded.Findings, err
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
