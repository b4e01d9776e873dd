package pacing

import (
	"cmp"
	"context"
	"slices"

	"azure-node-agent/agent"
	"azure-node-agent/agent/cluster/pool"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/load"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/store"
	"azure-node-agent/steps"
)

// Follow is agent.Follow, but for a change that must wait for its turn.
func (p *Pacer) Follow(ctx, preparing context.Context, engine agent.Options, always bool) agent.Outcome {
	p.edit(func(s *state) { s.begun++ })
	// tried is the turn's change, if this reading lets it through.
	var wanted, tried change
	if now := p.now(); now.cleared && !now.isRevision() {
		tried = now.change
	}
	isRead, isHeld := false, false
	gated := withKubeletConfig(engine, tried.KubeletConfig)
	gated.Admit = func(record *store.Record, revision store.Revision, rehearsal report.Run) bool {
		isRead = true
		c, paced := revisionChange(engine.Host.View(), record, revision)
		if !paced {
			return true
		}
		if rehearsal.Result == report.ResultSucceeded || c.Rollout.Drain && steps.NeedsDrain(rehearsal) {
			wanted = c
		}
		now := p.now()
		// What has begun must be finished or undone, whoever began it.
		admitted := now.cleared && now.Name == c.Name || c.hasBegun(engine.Host.View(), record) || now.goesBackTo(c)
		if admitted && now.Phase == applying && now.Name == c.Name {
			tried = now.change
		}
		isHeld = !admitted && wanted == c && record.Current().Config != ""
		return admitted
	}
	outcome := agent.Follow(ctx, preparing, gated, always)
	if isHeld && !outcome.Applied && !outcome.Stale {
		outcome = agent.Follow(ctx, preparing, withKubeletConfig(stayingPut(engine), tried.KubeletConfig), always)
	}
	if ctx.Err() == context.Canceled || !outcome.Applied && (outcome.Stale || preparing.Err() == context.Canceled) {
		// The config loop reads again at once.
		return outcome
	}

	record, _ := store.Read(engine.Host)
	if wanted.Name == "" && isRead && outcome.Report.Result == report.ResultSucceeded {
		wanted = kubeletConfigEdit(ctx, engine.Host.View(), record)
	}
	if wanted.Name != "" && wanted.isInEffect(engine.Host.View(), record) {
		wanted = change{}
	}
	p.edit(func(s *state) {
		if tried.Name != "" && s.Phase == applying && s.Name == tried.Name && isRead && isChangesFault(outcome, record) {
			s.Failure, s.cleared = causeOf(outcome.Report), false
		}
		if s.Failure != "" && !s.holdsSlot() && s.isInEffect(engine.Host.View(), record) {
			s.Failure = ""
		}
		if s.Failure != "" && outcome.Refused != "" && s.isRefused(record) {
			wanted = s.change
		}
		s.wanted, s.ended = wanted, s.begun
	})
	return outcome
}

// revisionChange goes by the new config's rollout, or else by the old one's: to drop the section is a change too.
func revisionChange(node host.View, record *store.Record, revision store.Revision) (_ change, paced bool) {
	before := record.InEffect()
	if before == nil || before.Name == revision.Name {
		return change{}, false
	}
	rollout := cmp.Or(revision.Rollout, before.Rollout)
	if rollout == nil || node.FromAnotherVM() {
		return change{}, false
	}
	c := change{Name: revision.Name, Rollout: rollout.WithDefaults()}
	// The way back to a revision that has worked here is held only by that revision's own halt.
	if !slices.ContainsFunc(record.Revisions[record.At:], func(good store.Revision) bool { return good.Name == c.Name }) {
		c.Edit = pool.Edit{Digest: revision.EditFrom(before.Revision), Since: before.AppliedAt.Unix()}
	}
	return c, true
}

// kubeletConfigEdit returns the zero change unless the cluster's kubelet-config differs from the node's copy.
func kubeletConfigEdit(ctx context.Context, node host.View, record *store.Record) change {
	revision := record.InEffect()
	if revision == nil || revision.Rollout == nil || revision.IsPartial() {
		return change{}
	}
	if latest := steps.LatestKubeletConfig(ctx, node); latest != steps.KubeletConfigCopy(node) {
		return kubeletConfigChange(latest, *revision.Rollout)
	}
	return change{}
}

// isChangesFault leaves out what an outage caused, and what the engine has left in place to try again.
func isChangesFault(outcome agent.Outcome, record *store.Record) bool {
	passing := []fault.Code{
		fault.APIServerConnect, fault.APIServerDNS, fault.Clock, fault.IMDS, fault.KeyVault, fault.Locked, fault.Interrupted,
	}
	result := outcome.Report
	return result.Result == report.ResultFailed && record.Pending == nil &&
		(outcome.Applied && !slices.Contains(passing, result.ExitCode) || result.ExitCode == fault.Usage)
}

func causeOf(result report.Run) string {
	if result.FailedStep == "" {
		return cmp.Or(result.Error, "it was rolled back")
	}
	return "step " + result.FailedStep + ": " + result.Error
}

// stayingPut has the engine load the revision that the node is on, with the secrets that the sources have now.
func stayingPut(engine agent.Options) agent.Options {
	staying := engine
	staying.Load = func(ctx context.Context, node host.View, latest store.Source) (agent.Graph, error) {
		record, err := store.Read(engine.Host)
		if err != nil || record.Current() == nil {
			return agent.Graph{}, cmp.Or[error](err, fault.New(fault.State, "the node's record has no revision"))
		}
		if today, err := engine.Load(ctx, node, latest); err == nil {
			latest, _ = today.Keep(node)
		}
		graph, err := engine.LoadRevision(ctx, node, latest, *record.Current())
		latest.Revision, latest.RolledBack, latest.BadFiles = graph.Revision.Name, false, nil
		keep := graph.Keep
		graph.Keep = func(node host.View) (store.Source, load.Secrets) {
			_, secrets := keep(node)
			return latest, secrets
		}
		return graph, err
	}
	return staying
}

// withKubeletConfig has the engine take that as the node's copy of the cluster's, unless it is empty.
func withKubeletConfig(engine agent.Options, content string) agent.Options {
	if read := engine.Load; content != "" {
		engine.Load = func(ctx context.Context, node host.View, latest store.Source) (agent.Graph, error) {
			graph, err := read(ctx, node, latest)
			return steps.WithKubeletConfig(graph, content), err
		}
	}
	return engine
}
