package pacing

import (
	"context"
	"math/rand/v2"
	"time"

	"azure-node-agent/agent/cluster"
	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/cluster/pool"
	"azure-node-agent/agent/secret"
)

// ConfigStatus is what the Node is to say. Its Reason is empty unless a change is waiting or under way.
func (p *Pacer) ConfigStatus() cluster.ConfigStatus { return p.now().configStatus() }

// Conclude has the config loop tell the Node of a reading. It reports whether to read again soon, because the Node
// still shows a turn that is over: a pipeline may be waiting for that.
func (p *Pacer) Conclude(tell func(cluster.ConfigStatus) (told bool)) (again bool) {
	status := p.ConfigStatus()
	again = !tell(status) && status.Reason == "" && p.showsTurn
	p.showsTurn = status.Reason != "" || again
	return again
}

// configStatus names no other node's progress, or every step of a rollout would be a write by every node that waits.
func (s state) configStatus() cluster.ConfigStatus {
	about := s.change
	if s.Phase == queueing || s.Phase == leaving {
		if about = s.wanted; about.Name == "" {
			return cluster.ConfigStatus{}
		} else if about.Name != s.Name {
			s.Failure, s.hold = "", pool.Hold{}
		}
	}
	name := pool.Spell(about.Name)
	reason, message := cluster.Waiting, name+" waits for a slot in pool "+about.Rollout.Pool
	switch {
	case s.Phase == draining && about.Rollout.Drain:
		reason, message = cluster.Draining, "draining for "+name
	case s.Phase == draining || s.Phase == applying:
		reason, message = cluster.Applying, "applying "+name
	case s.Phase == soaking:
		reason, message = cluster.Soaking, name+" is in effect, and its checks must hold for "+
			time.Duration(about.Rollout.Soak).String()
	case s.Failure != "" && (s.hold.Halted || s.holdsSlot()):
		reason, message = cluster.RolledBack, name+" failed here, and is halted: "+s.Failure
	case s.hold.Halted:
		reason, message = cluster.Halted, s.hold.Why
	case s.hold.Why != "":
		message += ": " + s.hold.Why
	}
	if s.trouble != "" {
		message += ": " + s.trouble
	}
	return cluster.ConfigStatus{
		Pool: about.Rollout.Pool, Wanted: about.Name, Reason: reason, Message: secret.Redact(message),
	}
}

// explain returns nothing for nil.
func explain(err error) string {
	switch {
	case err == nil:
		return ""
	case kubeapi.IsForbidden(err) || kubeapi.IsNotFound(err):
		return "the cluster lacks the namespace or the grant for the pool's Leases; " +
			"apply the output of `agent manifests` (" + err.Error() + ")"
	}
	return err.Error()
}

// showConfigStatus passes on each new status. Once a turn is over, the config loop speaks for the node again.
func (p *Pacer) showConfigStatus(ctx context.Context) {
	for ctx.Err() == nil {
		now := p.now()
		status := now.configStatus()
		isPast := func(s state) bool { return s.configStatus() != status }
		if p.Note(status.Message); status.Message != "" {
			p.Engine.Log.Info(status.Message)
		}
		// What passes in a moment is not worth a write, and a halt must not have the whole pool write at once.
		pause := time.Second
		if !now.holdsSlot() {
			pause += rand.N(4 * time.Second)
		}
		for status.Reason != "" && !p.untilOrFor(ctx, pause, isPast) && ctx.Err() == nil && !p.Tell(ctx, status) {
			pause = min(2*pause, time.Minute)
		}
		if status.Reason != "" && p.ConfigStatus().Reason == "" {
			// The write may have come after the config loop's last word.
			p.Reread()
		}
		p.until(ctx, isPast)
	}
}
