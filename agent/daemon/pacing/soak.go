package pacing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"azure-node-agent/agent"
	"azure-node-agent/agent/cluster"
	"azure-node-agent/agent/cluster/pool"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/store"
)

const (
	lookTimeout = 10 * time.Second
	// A kubelet that has just restarted may report NotReady for a moment, so one failure that is shorter than
	// this only starts the soak over.
	blip = 15 * time.Second
	// A node that has just booted gets this long for its checks to pass at all.
	bootTime = 2 * time.Minute
)

// errUnseen is the outcome of a look that could not be taken.
var errUnseen = errors.New("the node cannot be checked")

// soakClock decides from a series of looks at the node.
type soakClock struct {
	length time.Duration
	// excusedUntil puts off the verdict on a node that has yet to pass a look.
	excusedUntil        time.Time
	goodSince, badSince time.Time
	hasFailed           bool
}

// note takes the outcome of a look. A soak that is over has failed if that was a fault.
func (c *soakClock) note(now time.Time, outcome error) (over bool) {
	switch {
	case outcome == nil:
		c.goodSince, c.badSince, c.excusedUntil = cmp.Or(c.goodSince, now), time.Time{}, time.Time{}
		return now.Sub(c.goodSince) >= c.length
	case errors.Is(outcome, errUnseen) || now.Before(c.excusedUntil):
		c.goodSince = time.Time{}
		return false
	case c.badSince.IsZero():
		over, c.hasFailed = c.hasFailed, true
		c.goodSince, c.badSince = time.Time{}, now
	}
	return over || now.Sub(c.badSince) >= blip
}

// pause is the time until the next look.
func (c *soakClock) pause(now time.Time) time.Duration {
	if c.goodSince.IsZero() {
		return 2 * time.Second
	}
	return min(10*time.Second, c.length-now.Sub(c.goodSince))
}

// soak holds the slot until the node's checks have held for long enough. A restart of the daemon starts it over.
func (p *Pacer) soak(ctx context.Context) phase {
	node := p.Engine.Host.View()
	clock, services := soakClock{length: time.Duration(p.now().Rollout.Soak)}, serviceWatch{}
	if !p.inheritedAt.IsZero() {
		clock.excusedUntil = p.inheritedAt.Add(bootTime)
	}
	defer p.edit(func(s *state) { s.trouble = "" })
	for considered := -1; ctx.Err() == nil; {
		now := p.now()
		if now.ended != considered && p.switchTo(ctx, now.wanted) {
			return draining
		}
		considered = now.ended
		record, err := store.Read(p.Engine.Host)
		// A rotation may be restarting a service.
		if err == nil && !record.Underway {
			if now.isRefused(record) {
				p.edit(func(s *state) { s.Failure, s.Before.Revision = "it was rolled back by hand", record.InEffect().Name })
				return halting
			} else if !now.isInEffect(node, record) {
				return leaving
			}
			outcome := p.look(ctx, now.turn, record, &services)
			if over := clock.note(time.Now(), outcome); over && outcome == nil {
				return leaving
			} else if over && ctx.Err() == nil {
				p.edit(func(s *state) { s.Failure = "during the soak, " + outcome.Error() })
				return halting
			}
			p.edit(func(s *state) { s.trouble = explain(outcome) })
		}
		p.untilOrFor(ctx, max(clock.pause(time.Now()), 100*time.Millisecond),
			func(s state) bool { return s.wanted != now.wanted })
	}
	return soaking
}

// look returns the node's first fault. What fails no run, such as a taint that a node may not set, is none.
func (p *Pacer) look(ctx context.Context, t turn, record *store.Record, services *serviceWatch) error {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	if err := services.check(ctx, p.Engine, record); err != nil {
		return err
	}
	for _, check := range agent.Verify(ctx, p.Engine, false) {
		if check.ExitCode != fault.OK {
			return fmt.Errorf("the check %s failed: %s", check.Name, check.Reason)
		}
	}
	var node cluster.NodeState
	err := p.asMember(ctx, t.change, func(ctx context.Context, member pool.Member) (err error) {
		node, err = cluster.GetNode(ctx, member.Client, member.Node)
		return err
	})
	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", errUnseen, err)
	case t.Before.Ready && node.Exists && !node.IsReady():
		return errors.New("the Node was not Ready: " + node.WhyNotReady())
	}
	return nil
}

// serviceWatch sees a service that dies and is started again between two looks.
type serviceWatch struct {
	lastRun time.Time
	since   map[string]time.Time
}

func (w *serviceWatch) check(ctx context.Context, engine agent.Options, record *store.Record) (failure error) {
	node := engine.Host.View()
	if last, _ := report.Last(node); w.since == nil || !last.StartedAt.Equal(w.lastRun) {
		w.lastRun, w.since = last.StartedAt, map[string]time.Time{}
	}
	for _, service := range record.Desired().Services() {
		if service.State != resource.Running || !node.Live() {
			continue
		}
		status, err := node.Services.Status(ctx, service.Name)
		if err != nil {
			return fmt.Errorf("%w: %w", errUnseen, err)
		}
		before, seen := w.since[service.Name]
		if w.since[service.Name] = status.Since; !status.Running || seen && !before.Equal(status.Since) {
			failure = cmp.Or(failure, fmt.Errorf("%s did not stay up", service.Name))
		}
	}
	return failure
}
