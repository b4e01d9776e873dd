package pacing

import (
	"context"
	"errors"
	"time"

	"azure-node-agent/agent"
	"azure-node-agent/agent/cluster"
	"azure-node-agent/agent/cluster/pool"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/retry"
	"azure-node-agent/agent/store"
	"azure-node-agent/steps"
)

const (
	drainTimeout = 10 * time.Minute
	// A node that got a slot and could not use it lets the others go first for this long.
	stepAside = time.Minute
)

// queue waits for a change, and then for a slot.
func (p *Pacer) queue(ctx context.Context) phase {
	if p.now().trouble != "" {
		p.untilOrFor(ctx, stepAside, isOutdated)
		p.edit(func(s *state) { s.trouble = "" })
	}
	if !p.until(ctx, func(s state) bool { return s.ended > 0 && (s.wanted.Name != "" || s.Asked) }) {
		return queueing
	}
	now := p.now()
	if now.Asked && now.wanted.Rollout.Pool != now.Rollout.Pool {
		return leaving
	} else if now.wanted.Name == "" {
		return queueing
	}
	p.edit(func(s *state) { s.turnTo(now.wanted) })
	ctx, done := p.whileWanted(ctx, now.wanted)
	defer done()
	take := func(ctx context.Context, member pool.Member) error {
		connected := time.Now()
		err := member.Take(ctx,
			func(hold pool.Hold) { p.edit(func(s *state) { s.hold, s.trouble = hold, "" }) },
			func() { p.edit(func(s *state) { s.Asked, s.hold = true, pool.Hold{} }) })
		if err != nil && time.Since(connected) > patiently.Longest {
			// The API server ends every watch in the end. That is no failure, so the pauses start over.
			return retry.Stop(err)
		}
		return err
	}
	if p.persevere(ctx, patiently, now.wanted, take) != nil {
		return queueing
	}
	record, _ := store.Read(p.Engine.Host)
	if record.InEffect() == nil {
		return leaving
	}
	p.edit(func(s *state) {
		s.Before.Revision, s.Before.KubeletConfig = record.InEffect().Name, ""
		if !s.isRevision() {
			s.Before.KubeletConfig = steps.KubeletConfigCopy(p.Engine.Host.View())
		}
	})
	return draining
}

func (s *state) turnTo(next change) {
	if s.Name != next.Name {
		s.Failure, s.hold, s.replaced = "", pool.Hold{}, s.Name
	}
	s.change = next
}

// drain gets the node ready for the change.
func (p *Pacer) drain(ctx context.Context) phase {
	if p.now().Rollout.Drain && p.Engine.Host.View().Live() {
		// The config may have been corrected since it was read, and a drain is costly.
		p.reread(ctx)
		if isOutdated(p.now()) {
			return p.switchOrLeave(ctx)
		}
		if !p.confirm(ctx, p.now().change) {
			return leaving
		}
		if err := p.evictPods(ctx); isOutdated(p.now()) {
			return p.switchOrLeave(ctx)
		} else if err != nil {
			return p.setBack(err.Error())
		}
	}
	now := p.now()
	_ = p.persevere(ctx, promptly, now.change, func(ctx context.Context, member pool.Member) error {
		node, err := cluster.GetNode(ctx, member.Client, member.Node)
		if err == nil {
			p.edit(func(s *state) { s.Before.Ready = node.IsReady() })
		}
		return err
	})
	if now.Failure != "" {
		if err := agent.Reconsider(ctx, p.Engine); err != nil {
			return p.setBack(err.Error())
		}
		p.edit(func(s *state) { s.Failure = "" })
	}
	return applying
}

func (p *Pacer) evictPods(ctx context.Context) error {
	ctx, done := p.whileWanted(ctx, p.now().change)
	defer done()
	ctx, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	self, err := steps.Self(p.Engine.Host.View(), p.Engine.Log)
	if err == nil {
		defer self.Close()
		defer p.edit(func(s *state) { s.trouble = "" })
		p.edit(func(s *state) { s.Cordoned = true })
		err = self.Drain(ctx, cluster.ForRollout, func(progress cluster.DrainProgress) {
			p.edit(func(s *state) { s.trouble = progress.String() })
		})
	}
	if errors.Is(err, steps.ErrNoNode) || errors.Is(err, cluster.ErrNotRegistered) {
		return nil
	}
	return err
}

// confirm reports whether the pool lets the node make the change with the slot that it has.
func (p *Pacer) confirm(ctx context.Context, c change) bool {
	ctx, done := p.whileWanted(ctx, p.now().wanted)
	defer done()
	var hold *pool.Hold
	err := p.persevere(ctx, promptly, c, func(ctx context.Context, member pool.Member) (err error) {
		hold, err = member.Confirm(ctx)
		return err
	})
	return err == nil && hold == nil
}

// switchTo keeps the slot for a newer change, if that is of the same kind and may start.
func (p *Pacer) switchTo(ctx context.Context, next change) bool {
	now := p.now()
	if next.Name == "" || next == now.change || next.isRevision() != now.isRevision() ||
		next.Rollout.Pool != now.Rollout.Pool || !p.confirm(ctx, next) {
		return false
	}
	p.edit(func(s *state) {
		s.turnTo(next)
		s.Phase, s.cleared = draining, false
	})
	return true
}

func (p *Pacer) switchOrLeave(ctx context.Context) phase {
	if p.switchTo(ctx, p.now().wanted) {
		return draining
	}
	return leaving
}

// setBack ends a turn that failed through no fault of the change's.
func (p *Pacer) setBack(cause string) phase {
	p.edit(func(s *state) { s.trouble = cause })
	return leaving
}

// apply lets the config loop make the change, and sees what came of it.
func (p *Pacer) apply(ctx context.Context) phase {
	node := p.Engine.Host.View()
	for tried := false; ctx.Err() == nil; {
		now := p.now()
		record, _ := store.Read(p.Engine.Host)
		switch begun := now.hasBegun(node, record); {
		case now.Failure != "":
			return halting
		case begun && !isUnfinished(record):
			return soaking
		case now.ended < now.begun && tried:
			// The reading that is under way may have more to say of a failure.
			p.until(ctx, func(s state) bool { return s.ended > now.ended })
		case now.isRefused(record):
			last, _ := report.Last(node)
			p.edit(func(s *state) { s.Failure = causeOf(last) })
		case begun && p.switchTo(ctx, now.wanted):
			return draining
		case begun:
			p.until(ctx, func(s state) bool { return s.ended > now.ended })
		case tried && isOutdated(now):
			return p.switchOrLeave(ctx)
		case tried:
			return p.setBack("the change could not be made, and is tried again")
		case !p.confirm(ctx, now.change):
			return leaving
		default:
			p.edit(func(s *state) { s.cleared = true })
			p.reread(ctx)
			tried = true
		}
	}
	return applying
}

// halt puts the node back, and keeps the change from the rest of the pool. The slot is freed only after that.
func (p *Pacer) halt(ctx context.Context) phase {
	now := p.now()
	tellPool := func(ctx context.Context, member pool.Member) error { return member.Halt(ctx, now.Failure) }
	if record, _ := store.Read(p.Engine.Host); now.needsUndo(p.Engine.Host.View(), record) {
		// Other nodes must not start meanwhile. But it may take the undo to reach the API server again.
		brief, cancel := context.WithTimeout(ctx, 3*time.Second)
		_ = p.asMember(brief, now.change, tellPool)
		cancel()
		undone := p.undo(ctx, now.turn)
		if ctx.Err() != nil {
			return halting
		}
		if undone.RolledBack = undone.Result != report.ResultFailed; !undone.RolledBack {
			now.Failure += "; the rollback failed too: " + causeOf(undone)
			p.edit(func(s *state) { s.Failure = now.Failure })
		}
		undone.Result, undone.ExitCode, undone.Error, undone.FailedStep = report.ResultFailed, fault.Rollout, now.Failure, ""
		p.Undone(ctx, undone, p.ConfigStatus())
	}
	_ = p.persevere(ctx, promptly, now.change, tellPool)
	return leaving
}

func (p *Pacer) undo(ctx context.Context, t turn) report.Run {
	ctx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	if t.isRevision() {
		return agent.Rollback(ctx, p.Engine, t.Before.Revision)
	}
	for {
		outcome := agent.Follow(ctx, ctx, withKubeletConfig(stayingPut(p.Engine), t.Before.KubeletConfig), false)
		if !outcome.Stale {
			return outcome.Report
		}
	}
}

// leave takes back the cordon, and then frees the slot.
func (p *Pacer) leave(ctx context.Context) phase {
	now := p.now()
	err := p.persevere(ctx, promptly, now.change, func(ctx context.Context, member pool.Member) error {
		if now.Cordoned {
			self := cluster.Self{Name: member.Node, Client: member.Client, Log: p.Engine.Log}
			ctx, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			if _, err := self.Uncordon(ctx, cluster.ForRollout); err != nil {
				return err
			}
		}
		return member.Release(ctx)
	})
	if err == nil {
		p.edit(func(s *state) {
			s.turn, s.hold, s.trouble = turn{change: s.change, Failure: s.Failure}, pool.Hold{}, now.trouble
		})
		p.reread(ctx)
	}
	return queueing
}
