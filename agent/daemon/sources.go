package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"azure-node-agent/agent"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/store"
)

// Why there is no config to apply now, though nothing is wrong with it.
var (
	errNoConfig     = errors.New("waiting for a config")
	errLost         = errors.New("watching for drift only")
	errBeingWritten = errors.New("is open for writing")
)

// reading holds the outcome of a sync's latest load.
type reading struct {
	mu  sync.Mutex
	err error
}

func (r *reading) failure() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

// engine has the engine repeat the latest run, and watches all that it reads.
func (d *daemon) engine(read *reading) agent.Options {
	options := d.Engine
	options.Load = func(ctx context.Context, node host.View, latest store.Source) (agent.Graph, error) {
		graph, err := d.load(ctx, node, latest)
		read.mu.Lock()
		defer read.mu.Unlock()
		read.err = err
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
	graph, err := d.Engine.Load(ctx, node, latest)
	if !d.inputs.watches(graph.Inputs) {
		// A new input may have changed between its reading and the watch.
		defer d.inputs.signal()
	}
	d.inputs.watch(graph.Inputs)
	if path := beingWritten(graph.Inputs); path != "" {
		return graph, fmt.Errorf("%s %w", path, errBeingWritten)
	}
	// Fragments in config.d may be all that an image has until cloud-init calls `agent run`.
	if err != nil && latest.Request.IsDefault() && len(node.Managed) == 0 && !node.Exists(node.Paths.ConfigFile) {
		err = errNoConfig
	}
	return graph, err
}

// beingWritten returns an input that some program has open for writing. Part of a config may well be valid.
func beingWritten(inputs []string) string {
	for _, input := range inputs {
		paths := []string{input}
		entries, _ := os.ReadDir(input)
		for _, entry := range entries {
			// An editor keeps its own files open beside the config.
			name := entry.Name()
			if slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))) && name[0] != '.' {
				paths = append(paths, filepath.Join(input, name))
			}
		}
		for _, path := range paths {
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && hasWriter(path) {
				return path
			}
		}
	}
	return ""
}
