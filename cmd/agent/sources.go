package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"azure-node-agent/agent"
	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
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

// addSourceFlags adds the flags that say where the config comes from. They fill the result.
func addSourceFlags(command *cobra.Command) *load.Request {
	var request load.Request
	command.Flags().StringArrayVarP(&request.Configs, "config", "c", nil,
		"a `SOURCE`: file, directory, - or imds: (user data); repeatable, later wins (default "+
			host.Local().Paths.ConfigFile+", then config.d)")
	command.Flags().StringVar(&request.IMDSFile, "imds-file", "",
		"use a recorded /metadata/instance `FILE` in place of IMDS")
	return &request
}

// configFlags are the source flags, and those of drop-in mode, in which aks-engine's inputs are the first layers.
type configFlags struct {
	flags   *pflag.FlagSet
	sources *load.Request
	fromCSE bool
	cseEnv  string
}

func addConfigFlags(command *cobra.Command) *configFlags {
	f := &configFlags{flags: command.Flags(), sources: addSourceFlags(command)}
	f.flags.BoolVar(&f.fromCSE, "from-cse", false,
		"take aks-engine's variables, and the files that its cloud-init writes, as the first layer")
	f.flags.StringVar(&f.cseEnv, "cse-env", "",
		"read those variables from `FILE` or -: NAME=value pairs or the extension's command, never run; implies --from-cse")
	return f
}

func (f *configFlags) request() (load.Request, error) {
	request := *f.sources
	if f.flags.Changed("cse-env") && f.cseEnv == "" {
		return request, fault.New(fault.Usage, "--cse-env is empty").
			Fix("name a file, or use --from-cse alone to read the environment")
	}
	if !f.fromCSE && f.cseEnv == "" {
		return request, nil
	}
	request.CSE = &load.CSE{EnvFile: f.cseEnv}
	switch dryRun, _ := f.flags.GetBool("dry-run"); {
	case f.flags.Changed("timeout"):
	case f.flags.Name() != "run":
		// The other commands only look, and often run on a machine that is not the node or is broken.
		request.CSE.Wait = load.WaitNever
	case dryRun || f.flags.Changed("root"):
		request.CSE.Wait = load.WaitBriefly
	}
	return request, nil
}

// configReader is a command that reads a config and needs no node. Its arguments are more sources.
type configReader struct {
	*cobra.Command
	target  *targetFlags
	sources *configFlags
	// optional lets it work with no config at all.
	optional bool
}

func newConfigReader(name, short, example string) *configReader {
	command := &cobra.Command{Use: name + " [source...]", Short: short, Example: example, Args: cobra.ArbitraryArgs}
	r := &configReader{Command: command, target: addTargetFlags(command), sources: addConfigFlags(command)}
	r.target.planning = true
	return r
}

// load returns what the steps plan from and all that is wrong with it. The error is for sources
// that cannot be read.
func (r *configReader) load(ctx context.Context, node host.Host) (steps.Options, config.Findings, error) {
	request, err := r.sources.request()
	if err != nil {
		return steps.Options{}, nil, err
	}
	request.Configs, request.DryRun = append(request.Configs, r.Flags().Args()...), true
	options, findings, err := loader.Config(ctx, node.View(), request)
	if r.optional && errors.Is(err, load.ErrNoConfig) {
		options.Config, err = &config.NodeConfig{}, nil
	}
	return options, findings, err
}

// withValid returns the command, which then uses the config if that is valid.
func (r *configReader) withValid(use func(context.Context, steps.Options) error) *cobra.Command {
	r.RunE = r.target.body(func(ctx context.Context, node host.Host) error {
		options, findings, err := r.load(ctx, node)
		if err != nil {
			return err
		}
		logWarnings(findings)
		if err := findings.Err(); err != nil {
			return err
		}
		return use(ctx, options)
	})
	return r.Command
}

func logWarnings(findings config.Findings) {
	for _, warning := range findings.Warnings() {
		log.Warn(warning.String())
	}
}
