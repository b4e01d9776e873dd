package main

import (
	"context"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/config/userdata"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/metadata"
	"azure-node-agent/steps"
)

const (
	userDataSource = "imds:"
	// windowsCustomData is read only when it is named: it may be a script, and on a VM that has
	// none any user can make it.
	windowsCustomData = `C:\AzureData\CustomData.bin`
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
	// oneOff is set by a source that cannot be read again.
	oneOff string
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

// load returns what the steps plan from and all that is wrong with it. The error is for sources
// that cannot be read.
func (f *configFlags) load(ctx context.Context, node host.View) (steps.Options, config.Findings, error) {
	options := steps.Options{Host: node, Log: log}
	var err error
	if options.Instance, err = f.recordedInstance(); err != nil {
		return options, nil, err
	}
	sources, err := f.read(ctx, &options)
	if err != nil {
		return options, nil, fault.Default(fault.Usage, err)
	}
	if len(sources) == 0 && f.optional {
		options.Config = &config.NodeConfig{}
		return options, nil, nil
	}
	if len(sources) == 0 {
		return options, nil, f.noConfig(node)
	}
	var findings config.Findings
	options.Config, findings = decode.Load(sources...)
	return options, append(findings, steps.Validate(options)...), nil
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

func (f *configFlags) noConfig(node host.View) error {
	if len(f.sources) > 0 {
		return fault.New(fault.Usage, "there is no config in %s", f.sources[0]).Fix("a directory's *.yaml, *.yml and *.json files are read")
	}
	remedy := "write one there, or name one with --config"
	if node.OS == host.Windows && node.Exists(windowsCustomData) {
		remedy = "if this VM's custom data is the config, pass --config " + node.Files.Locate(windowsCustomData)
	}
	return fault.New(fault.Usage, "there is no config at %s or in %s", node.Files.Locate(node.Paths.ConfigFile), node.Files.Locate(node.Paths.ConfigDir)).
		Fix("%s", remedy)
}

// read returns the layers: aks-engine's inputs, the --config sources, then the join flags.
func (f *configFlags) read(ctx context.Context, options *steps.Options) ([]decode.Source, error) {
	var (
		first []decode.Source
		err   error
	)
	// Not every command has aks-engine's flags.
	if f.cse.flags != nil {
		if first, err = f.cse.layers(ctx, options.Host, log); err != nil {
			return nil, err
		}
	}
	if len(first) > 0 {
		f.oneOff = "--from-cse"
	}
	names := f.names(options.Host)
	groups := make([][]decode.Source, len(names))
	for i, name := range names {
		if groups[i], err = readLocal(name); err != nil {
			return nil, err
		}
	}
	all := func() []decode.Source { return append(slices.Clone(first), slices.Concat(groups...)...) }

	// User data is read last, because any other layer may say where IMDS is.
	if i := slices.Index(names, userDataSource); i >= 0 {
		if groups[i], err = readUserData(ctx, options, all()); err != nil {
			return nil, err
		}
	}
	if !f.join.given(f.args) {
		return all(), nil
	}
	below, _ := decode.Load(all()...)
	last, err := f.join.layers(f.args, below)
	if len(last) > 0 {
		f.oneOff = "kubeadm join's flags"
	}
	if len(last) > 0 && !slices.Contains(names, options.Host.Files.Locate(options.Host.Paths.ConfigFile)) {
		// A join command is a whole config, so the files beside it may all be fragments.
		first = append(first, decode.Layer("the command line", nil))
	}
	return append(all(), last...), err
}

func (f *configFlags) names(node host.View) []string {
	if len(f.sources) > 0 {
		return f.sources
	}
	var names []string
	for _, path := range []string{node.Paths.ConfigFile, node.Paths.ConfigDir} {
		// One that is there but cannot be read is an error, not an absence.
		if _, err := node.Files.Stat(path); !os.IsNotExist(err) {
			names = append(names, node.Files.Locate(path))
		}
	}
	return names
}

func readLocal(name string) ([]decode.Source, error) {
	switch name {
	case userDataSource:
		return nil, nil
	case "-":
		source, err := decode.ReadSource("standard input", os.Stdin)
		return []decode.Source{source}, err
	}
	return decode.ReadSources(name)
}

// readUserData keeps the document in options, so that the run asks IMDS only once.
func readUserData(ctx context.Context, options *steps.Options, others []decode.Source) (sources []decode.Source, err error) {
	if options.Instance == nil {
		cfg, _ := decode.Load(others...)
		if cfg.IMDS.Disabled {
			return nil, fault.New(fault.Usage, "--config imds: needs IMDS, but imds.disabled is set in %s", cfg.Where(config.Field{"imds", "disabled"}))
		}
		if options.Instance, err = steps.FetchInstance(ctx, cfg, log); err != nil {
			return nil, err
		}
	}
	if len(options.Instance.UserData) == 0 {
		return nil, fault.New(fault.Usage, "this VM has no user data").Fix("set the VM's or scale set's userData; IMDS does not serve customData")
	}
	return userdata.Sources(options.Instance.UserData)
}

func (f *configFlags) recordedInstance() (*metadata.Instance, error) {
	if f.imdsFile == "" {
		return nil, nil
	}
	content, err := config.Resolver{}.Bytes(context.Background(), config.Value{File: f.imdsFile})
	if err != nil {
		return nil, fault.New(fault.Usage, "--imds-file: %w", err)
	}
	instance, err := metadata.ParseInstance(content)
	if err != nil {
		return nil, fault.New(fault.Usage, "--imds-file %s: %w", f.imdsFile, err).Fix("give it IMDS's whole answer to /metadata/instance")
	}
	return instance, nil
}
