// Package pacing has the daemons of a pool take a change a few at a time.
//
// The daemon's config loop makes every run, through Follow. That holds back a change which needs a slot, and keeps
// the revision in effect up to date meanwhile. Run takes the slot, lets the change through, and watches over it.
package pacing

import (
	"context"
	"sync"
	"time"

	"azure-node-agent/agent"
	"azure-node-agent/agent/cluster"
	"azure-node-agent/agent/cluster/pool"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/retry"
	"azure-node-agent/steps"
)

// Options is what a pacer needs of the daemon.
type Options struct {
	Engine agent.Options
	// Timeout is the deadline of a rollback.
	Timeout time.Duration
	// Reread has the config loop call Follow soon.
	Reread func()
	// Note gets a line for the status, and Tell the same for the Node. Tell reports whether that arrived.
	Note func(line string)
	Tell func(context.Context, cluster.ConfigStatus) bool
	// Undone gets the report of a rollback that the config loop did not make.
	Undone func(context.Context, report.Run, cluster.ConfigStatus)
}

// Pacer takes one node through its turns.
type Pacer struct {
	Options
	// inheritedAt is when the daemon started, if that was in the middle of a turn.
	inheritedAt time.Time
	// showsTurn is the config loop's own.
	showsTurn bool

	mu sync.Mutex
	state
	// changed is closed, and replaced, at each edit.
	changed chan struct{}
}

// state is what the config loop and the pacer's own loops share.
type state struct {
	turn
	// wanted is the change that the latest reading of the config asked for, if any.
	wanted change
	// replaced names the change that the node waited for before its turn's.
	replaced string
	// begun and ended count those readings.
	begun, ended int
	// cleared lets the turn's change through. It is not kept, so that after a restart the pool is asked again.
	cleared bool
	// hold is the pool's latest answer, and trouble what keeps the node from getting on.
	hold    pool.Hold
	trouble string
}

// New takes up the turn that an earlier daemon has left.
func New(options Options) *Pacer {
	p := &Pacer{Options: options, state: state{turn: readTurn(options.Engine.Host)}, changed: make(chan struct{})}
	if p.holdsSlot() {
		p.inheritedAt = time.Now()
	}
	return p
}

// Run works until the context ends. It keeps its slot then, for the next daemon to go on with.
func (p *Pacer) Run(ctx context.Context) {
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() { p.renewSlot(ctx) })
	loops.Go(func() { p.showConfigStatus(ctx) })
	phases := map[phase]func(context.Context) phase{
		queueing: p.queue, draining: p.drain, applying: p.apply, soaking: p.soak, halting: p.halt, leaving: p.leave,
	}
	for {
		next := phases[p.now().Phase](ctx)
		if ctx.Err() != nil {
			return
		}
		p.edit(func(s *state) { s.Phase, s.cleared = next, false })
	}
}

func (p *Pacer) now() state {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state
}

// edit returns once the turn is on the disk.
func (p *Pacer) edit(change func(*state)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.state
	if change(&p.state); p.state == before {
		return
	}
	if p.turn != before.turn {
		if err := p.save(p.Engine.Host); err != nil {
			p.Engine.Log.Warnf("cannot record the node's turn in the rollout: %v", err)
		}
	}
	close(p.changed)
	p.changed = make(chan struct{})
}

// until reports whether the condition came to hold before the context ended.
func (p *Pacer) until(ctx context.Context, holds func(state) bool) bool {
	for ctx.Err() == nil {
		p.mu.Lock()
		now, changed := p.state, p.changed
		p.mu.Unlock()
		if holds(now) {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return false
}

// untilOrFor is until with a time limit.
func (p *Pacer) untilOrFor(ctx context.Context, limit time.Duration, holds func(state) bool) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return p.until(ctx, holds)
}

func isOutdated(s state) bool { return s.wanted != s.change }

// whileWanted returns a context that ends once the config asks for something other than the change.
func (p *Pacer) whileWanted(ctx context.Context, c change) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		p.until(ctx, func(s state) bool { return s.wanted != c })
		cancel()
	}()
	return ctx, cancel
}

// reread returns after a whole reading of the config that began after the call.
func (p *Pacer) reread(ctx context.Context) {
	begun := p.now().begun
	p.Reread()
	p.until(ctx, func(s state) bool { return s.ended > begun })
}

// A node that waits can be slow to come back. One that holds a slot must, or it would pass for silent.
var (
	patiently = retry.Schedule{First: time.Second, Longest: time.Minute}
	promptly  = retry.Schedule{First: 250 * time.Millisecond, Longest: 3 * time.Second}
)

type poolWork func(context.Context, pool.Member) error

// persevere repeats the work until it succeeds or the context ends, and shows what fails.
func (p *Pacer) persevere(ctx context.Context, schedule retry.Schedule, c change, work poolWork) error {
	schedule.OnRetry = func(err error, _ time.Duration) { p.edit(func(s *state) { s.trouble = explain(err) }) }
	defer p.edit(func(s *state) { s.trouble = "" })
	return retry.Do(ctx, schedule, func(ctx context.Context) error { return p.asMember(ctx, c, work) })
}

// asMember connects anew each time, because kubelet rotates its credentials.
func (p *Pacer) asMember(ctx context.Context, c change, work poolWork) error {
	name, client, err := steps.AsKubelet(p.Engine.Host.View())
	if err != nil {
		return err
	}
	defer client.Close()
	return work(ctx, pool.Member{
		Client: client, Node: name, Pool: c.Rollout.Pool, Change: c.Name, Edit: c.Edit,
		MaxUnavailable: c.Rollout.MaxUnavailable, Replaced: p.now().replaced,
	})
}

func (p *Pacer) renewSlot(ctx context.Context) {
	for ctx.Err() == nil {
		_ = retry.Do(ctx, promptly, func(ctx context.Context) error {
			if now := p.now(); now.holdsSlot() {
				return p.asMember(ctx, now.change, func(ctx context.Context, m pool.Member) error { return m.Renew(ctx) })
			}
			return nil
		})
		p.until(ctx, state.holdsSlot)
		p.untilOrFor(ctx, pool.RenewEvery, func(s state) bool { return !s.holdsSlot() })
	}
}
