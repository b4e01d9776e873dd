package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"azure-node-agent/agent"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/load"
	"azure-node-agent/steps"
)

const userDataSource = load.UserData

// graph loads the config for the engine. The origin's inputs are set even if that fails.
func (f *configFlags) graph(ctx context.Context, node host.View, runFlags []string) (agent.Graph, error) {
	options, findings, err := f.load(ctx, node)
	graph := agent.Graph{Origin: f.origin(options)}
	if err != nil {
		return graph, err
	}
	for _, warning := range findings.Warnings() {
		graph.Warnings = append(graph.Warnings, warning.String())
	}
	if err := findings.Err(); err != nil {
		return graph, err
	}
	options.RunFlags = runFlags
	graph.Steps = steps.Graph(options)
	return graph, nil
}

// origin tells the daemon how to read this config again, or that it cannot.
func (f *configFlags) origin(options steps.Options) agent.Origin {
	node := options.Host
	origin := agent.Origin{}
	switch request, _ := f.request(); {
	case !request.Join.IsZero():
		origin.OneOff = "kubeadm join's flags"
	case request.CSE != nil:
		origin.OneOff = "--from-cse"
	}
	for _, source := range f.sources {
		if isPipe(source) {
			origin.OneOff = "a config from a pipe"
		} else if source != userDataSource {
			source = absolute(source)
			origin.Inputs = append(origin.Inputs, source)
		}
		origin.Configs = append(origin.Configs, source)
	}
	if len(f.sources) == 0 {
		origin.Inputs = []string{node.Files.Locate(node.Paths.ConfigFile), node.Files.Locate(node.Paths.ConfigDir)}
	}
	if f.imdsFile != "" {
		origin.IMDSFile = absolute(f.imdsFile)
		origin.Inputs = append(origin.Inputs, origin.IMDSFile)
	}
	if cfg := options.Config; cfg != nil {
		origin.RepairDrift, origin.MetricsFile = cfg.Daemon.RepairDrift, cfg.Daemon.MetricsFile
		origin.Resync = time.Duration(cfg.Daemon.Resync)
		for _, reference := range cfg.References() {
			if path := reference.Value.File; path != "" {
				origin.Inputs = append(origin.Inputs, path, node.Files.Locate(path))
			}
			if name := reference.Value.Env; name != "" {
				origin.NoteVariable(name)
			}
		}
	}
	slices.Sort(origin.Inputs)
	origin.Inputs = slices.Compact(origin.Inputs)
	return origin
}

// isPipe reports whether the source can be read only once.
func isPipe(source string) bool {
	info, err := os.Stat(source)
	return source == "-" || err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

// absolute returns the path as it is if the working directory is gone.
func absolute(path string) string {
	if whole, err := filepath.Abs(path); err == nil {
		return whole
	}
	return path
}
