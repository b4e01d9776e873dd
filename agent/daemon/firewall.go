package daemon

import (
	"context"
	"time"

	"azure-node-agent/agent"
	"azure-node-agent/agent/resource"
)

// It polls, because the kernel's events would include each of kube-proxy's many rules.
const firewallPoll = 5 * time.Second

// awaitDrift returns once a managed file has changed, or the firewall. That it puts back without repairDrift too:
// each restart of nftables.service flushes it, and pods could have the node's secrets until someone noticed.
func (d *daemon) awaitDrift(ctx context.Context, polls <-chan time.Time, wanted *resource.Firewall) {
	if wanted == nil || len(wanted.Closed) == 0 || d.Engine.Host.System == nil {
		polls = nil
	}
	for intact := true; intact; {
		select {
		case <-d.managed.changed:
			return
		case <-ctx.Done():
			return
		case <-polls:
			intact, _ = d.Engine.Host.System.Kernel.HasFirewall(wanted.Closed)
		}
	}
	d.bounded(ctx, &d.driftDue, func(ctx context.Context) {
		// The drift check that follows reports a failure.
		changes, _ := agent.RepairFirewall(ctx, d.Engine)
		d.update(func() { d.noteDrift(changes, true) })
	})
}
