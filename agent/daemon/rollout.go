package daemon

import (
	"context"

	"azure-node-agent/agent/cluster"
	"azure-node-agent/agent/daemon/pacing"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/store"
)

func (d *daemon) newPacer() *pacing.Pacer {
	return pacing.New(pacing.Options{
		Engine: d.engine(func(error) {}), Timeout: d.Timeout, Reread: d.inputs.signal,
		Note: func(line string) { d.update(func() { d.notes.Rollout = line }) },
		Tell: func(ctx context.Context, status cluster.ConfigStatus) bool {
			record, err := store.Read(d.Engine.Host)
			status.Version = d.Version
			return err == nil && tell(ctx, d.Engine, record, status)
		},
		Undone: func(ctx context.Context, result report.Run, status cluster.ConfigStatus) {
			d.Announce(ctx, result)
			publish(ctx, d.Engine, d.Version, result, status)
		},
	})
}
