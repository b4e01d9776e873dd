package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"azure-node-agent/agent"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/store"
	"azure-node-agent/steps"
)

// Why there is no config to apply now, though nothing is wrong with it.
var (
	errNoConfig     = errors.New("waiting for a config")
	errLost         = errors.New("watching for drift only")
	errBeingWritten = errors.New("is open for writing")
)

var configName = regexp.MustCompile(`(?i)^[^.#~].*\.(ya?ml|json)(\.gz)?$`)

// engine has the engine repeat the latest run, and watches all that it reads. loaded gets each outcome.
func (d *daemon) engine(loaded func(error)) agent.Options {
	options := d.Engine
	options.Load = func(ctx context.Context, node host.View, latest store.Source) (agent.Graph, error) {
		graph, err := d.load(ctx, node, latest)
		loaded(err)
		return graph, err
	}
	options.LoadRevision = func(
		ctx context.Context, node host.View, latest store.Source, revision store.Revision,
	) (agent.Graph, error) {
		graph, err := d.Engine.LoadRevision(ctx, node, latest, revision)
		d.inputs.watch(slices.Concat(d.inputs.watched(), graph.Inputs))
		return graph, err
	}
	return options
}

func (d *daemon) load(ctx context.Context, node host.View, latest store.Source) (agent.Graph, error) {
	if latest.Lost != "" {
		d.inputs.watch(nil)
		return agent.Graph{}, fmt.Errorf("%w, since the last run used %s", errLost, latest.Lost)
	}
	// A folder that was deleted and made again has lost its watch.
	d.inputs.watch(d.inputs.watched())
	latest.Request = latest.Request.ForDaemon(d.Configs, d.IMDSFile)
	latest.Request.SetEnvironment()
	watched := d.inputs.watched()
	graph, err := d.Engine.Load(ctx, node, latest)
	// Fragments in config.d may be all that an image has until cloud-init calls `agent run`.
	if err != nil && latest.Request.IsDefault() && !latest.Request.FromUserData && len(node.Managed) == 0 &&
		!node.Exists(node.Paths.ConfigFile) {
		graph, err = d.loadUserData(ctx, node, latest, graph.Inputs)
	}
	if !sets.New(watched...).HasAll(graph.Inputs...) {
		// A new input may have changed between its reading and the watch.
		defer d.inputs.signal()
	}
	d.inputs.watch(graph.Inputs)
	if err := checkWriters(graph.Inputs); err != nil {
		return graph, err
	}
	return steps.Unattended(graph, err)
}

// checkWriters names an input that some program has open for writing. Part of a config may well be valid.
func checkWriters(inputs []string) error {
	for _, input := range inputs {
		paths := []string{input}
		entries, _ := os.ReadDir(input)
		for _, entry := range entries {
			// An editor keeps its own files open beside the config.
			if configName.MatchString(entry.Name()) {
				paths = append(paths, filepath.Join(input, entry.Name()))
			}
		}
		for _, path := range paths {
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && hasWriter(path) {
				return fmt.Errorf("%s %w", path, errBeingWritten)
			}
		}
	}
	return nil
}
