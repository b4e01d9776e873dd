package agent

import (
	"context"
	"slices"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/load"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/store"
)

// Outcome is what became of Follow.
type Outcome struct {
	// Report is of the run if Applied is set, and otherwise of the dry run.
	Report  report.Run
	Applied bool
	// Revision is the config's, if that could be read.
	Revision string
	// Refused says why the config is not in effect, if that is because it was rolled back.
	Refused string
	// Stale says that nothing was done because the config or the record changed meanwhile.
	Stale bool
}

// Follow applies the config only if a dry run passes and it asks for something new, or if always
// is set. A first boot from user data needs no dry run. While the config is rolled back, it keeps the
// revision in effect up to date instead. A change that was interrupted is finished or undone. The end of
// preparing calls off all that comes before the run itself.
func Follow(ctx, preparing context.Context, options Options, always bool) (outcome Outcome) {
	AwaitTurn(preparing, options)
	record, err := store.Read(options.Host)
	if err != nil {
		return Outcome{Report: report.NewRecorder(true, nil).Finish(err)}
	}
	node := options.Host.View()
	node.Managed = record.Managed()
	graph, purpose, err := loadToFollow(preparing, options, node, record)
	if purpose == refreshing {
		outcome.Refused = "revision " + graph.source(node).Revision + " was rolled back, and is not tried again"
		if err == nil && graph.Steps == nil && !record.InEffect().Found {
			outcome.Refused += "; no secret is rotated either, as the state in effect is from before the agent's upgrade"
		}
	}
	if graph.Keep != nil {
		outcome.Revision = graph.source(node).Revision
	}
	var desired store.Desired
	// On a blank node a dry run would protect nothing. But cloud-init may still be writing a config's files.
	isFirstBoot := err == nil && graph.Steps != nil && record.Current() == nil && len(record.Files) == 0 &&
		graph.source(node).Request.FromUserData
	if err == nil && graph.Steps != nil && !isFirstBoot {
		desired, outcome.Report = rehearse(preparing, options, purpose, graph)
	} else {
		outcome.Report = report.NewRecorder(true, nil).Finish(err)
	}
	usable := outcome.Report.Result == report.ResultSucceeded && graph.Steps != nil
	if usable && asksFor(desired, record.Source.BadFiles) && graph.source(node).Revision == record.Source.Revision {
		outcome.Refused, usable = "the same files were rolled back, and are not tried again", false
	}
	if err == nil && purpose == applying && options.Admit != nil {
		usable = options.Admit(record, graph.Revision, outcome.Report) && usable
	}
	unfinished := record.Underway && record.InEffect() != nil
	// The name of a revision that was rolled back before an upgrade is learned now.
	unnamed := err == nil && purpose == refreshing && record.Source.Revision == ""
	switch {
	case preparing.Err() == context.Canceled:
		return outcome
	case usable && (always || isNew(record, node, graph, purpose, desired, outcome.Report)):
	case !unfinished && !unnamed:
		return outcome
	}

	result := open(ctx, options, askNever, func(ctx context.Context, r *run) error {
		r.logNotices()
		// The dry run held no lock, so a run or a rollback may have come since.
		if outcome.Stale = !r.record.Source.Equal(record.Source) || r.record.At != record.At; outcome.Stale {
			return nil
		}
		r.purpose = purpose
		r.recorder.Update(func(run *report.Run) { run.ByDaemon = true })
		if !usable {
			return r.withoutConfig(ctx, graph, unnamed, &outcome)
		}
		if !isFirstBoot {
			again, _, err := loadToFollow(ctx, options, node, record)
			if outcome.Stale = err != nil || again.source(node).Differs(graph.source(node)); outcome.Stale {
				return nil
			}
			graph = again
		}
		outcome.Applied = true
		return r.apply(ctx, func() (Graph, error) { return graph, nil })
	})
	if outcome.Applied || result.Result == report.ResultFailed {
		outcome.Report = result
	}
	return outcome
}

// Reconsider lets Follow try again what was rolled back.
func Reconsider(ctx context.Context, options Options) error {
	return open(ctx, options, askNever, func(_ context.Context, r *run) error {
		r.record.Source.RolledBack, r.record.Source.BadFiles = false, nil
		return r.record.SaveHistory()
	}).Err()
}

// withoutConfig does what is due although the config cannot be applied.
func (r *run) withoutConfig(ctx context.Context, graph Graph, unnamed bool, outcome *Outcome) error {
	if unnamed {
		r.keepSource(graph)
	}
	if !r.record.Underway || r.record.InEffect() == nil {
		return r.save()
	}
	outcome.Applied = true
	r.recorder.KeepOn(r.Host, r.Log)
	r.undoFailure(ctx, true)
	if cause := outcome.Report.Err(); cause != nil {
		return cause
	}
	return fault.New(fault.Interrupted, "a change was interrupted")
}

// loadToFollow returns a graph without steps if the revision in effect cannot be planned again.
func loadToFollow(ctx context.Context, options Options, node host.View, record *store.Record) (Graph, purpose, error) {
	latest := record.Source
	graph, err := options.Load(ctx, node, latest)
	if err != nil || !latest.RolledBack || record.InEffect() == nil ||
		latest.Revision != "" && latest.Revision != graph.Revision.Name {
		return graph, applying, err
	}
	kept := Graph{Keep: graph.Keep}
	if revision := *record.InEffect(); revision.Config != "" {
		kept, err = options.LoadRevision(ctx, node, graph.source(node), revision)
	}
	if err != nil {
		return Graph{Keep: graph.Keep}, refreshing, err
	}
	keep := kept.Keep
	kept.Keep = func(node host.View) (store.Source, load.Secrets) {
		_, secrets := keep(node)
		return graph.source(node), secrets
	}
	return kept, refreshing, nil
}

// asksFor reports whether there are digests, and the files have them all.
func asksFor(desired store.Desired, digests map[string]string) bool {
	files := desired.ByPath()
	for path, digest := range digests {
		if files[path] == nil || store.Digest(files[path].Content) != digest {
			return false
		}
	}
	return len(digests) > 0
}

// isNew reports whether a run of the graph, which the dry run has rehearsed, would change the node or its record.
func isNew(
	record *store.Record, node host.View, graph Graph, purpose purpose, desired store.Desired, dry report.Run,
) bool {
	source, before := graph.source(node), record.InEffect()
	source.RolledBack = purpose == refreshing
	// A failure stays on show until a run succeeds, even if that run has nothing to change.
	last, _ := report.Last(node)
	return before == nil || record.Pending != nil || record.Underway || len(record.Notices) > 0 ||
		last.Result == report.ResultFailed && (purpose == applying || !last.RolledBack) ||
		before.Name != graph.Revision.Name || !before.Steps.Equal(desired) || !source.Equal(record.Source) ||
		slices.ContainsFunc(dry.Changes(), func(change report.Change) bool {
			return change.Kind == report.KindAction || change.Kind == report.KindFile
		})
}
