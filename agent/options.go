package agent

import (
	"context"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/load"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/store"
)

// Options describes one run.
type Options struct {
	Host host.Host
	// Load reads the config. It gets what the latest run was given, which it may repeat. A failure
	// is on record like any other.
	Load func(ctx context.Context, node host.View, latest store.Source) (Graph, error)
	// LoadRevision gives a revision of the history with today's secrets.
	LoadRevision func(ctx context.Context, node host.View, latest store.Source, revision store.Revision) (Graph, error)
	// Admit, if set, is asked by Follow once it has rehearsed a config. One that it turns down is not applied.
	Admit func(record *store.Record, revision store.Revision, rehearsal report.Run) bool
	// Refreshers, by step, follow each change to the step's files and their removal, as a restart does.
	Refreshers map[string]resource.Action
	// DryRun reports the changes and writes nothing at all.
	DryRun bool
	Log    logrus.FieldLogger
	// Observe, if set, gets the report each time it changes, one call at a time. It must not keep the steps.
	Observe func(report.Run)
}

// Graph is a loaded config.
type Graph struct {
	// Warnings, and the files and folders that were read, are set even if loading failed.
	Warnings, Inputs []string
	// Revision has no resources yet. Its Selection limits the run; a step that is left out counts as done.
	Revision store.Revision
	// Steps returns steps that have fetched nothing so far.
	Steps func(node host.View) []resource.Step
	// Found, if set, returns the state of a node that works though the agent has changed nothing on it, or nil.
	// A failed change and a rollback can then return to that.
	Found func(node host.View) *store.Revision
	// Keep returns what to record of the config's sources. That may shrink as the run goes on.
	Keep func(node host.View) (store.Source, load.Secrets)
}

func (g Graph) source(node host.View) store.Source {
	source, _ := g.Keep(node)
	return source
}
