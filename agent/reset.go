package agent

import (
	"context"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/store"
)

// unfinishedReset stands in the record for the config's sources, from the moment that a reset cannot be called off.
const unfinishedReset = "a reset that has not finished"

// Reset runs steps that take the node apart. Since they ask for none of the agent's files, all are
// removed or restored. The record then goes too. If one of the first steps fails, the node stays as it is.
func Reset(
	ctx context.Context, options Options, steps func(host.View) []resource.Step, first ...resource.Step,
) report.Run {
	return open(ctx, options, askAlways, func(ctx context.Context, r *run) error { return r.reset(ctx, steps, first) })
}

// FinishReset completes one that was cut short. It reports whether there was one.
func FinishReset(ctx context.Context, options Options, steps func(host.View) []resource.Step) (report.Run, bool) {
	if record, _ := store.Read(options.Host); record.Source.Lost != unfinishedReset {
		return report.Run{}, false
	}
	return open(ctx, options, askNever, func(ctx context.Context, r *run) error {
		if r.record.Source.Lost != unfinishedReset {
			return nil
		}
		return r.reset(ctx, steps, nil)
	}), true
}

func (r *run) reset(ctx context.Context, steps func(host.View) []resource.Step, first []resource.Step) error {
	if r.record.Incomplete {
		return fault.New(fault.State, "the record of this node was lost, so a reset could leave keys behind").
			Fix("nothing was changed; a whole `agent run` rebuilds the record, and then a reset works")
	}
	r.purpose = resetting
	e, err := r.prepare(Graph{Steps: steps})
	if err != nil {
		return err
	}
	if underway := r.record.Underway; !r.schedule(ctx, first, nil) {
		r.record.Underway = underway
		return r.record.SaveHistory()
	}
	// From here on the daemon has nothing to repeat, repair or return to.
	history, metrics := &r.record.History, report.MetricsPath(r.record.Settings().Daemon)
	*history = store.History{Source: store.Source{Lost: unfinishedReset}, Pending: history.Current(), Underway: true}
	if err := r.record.SaveHistory(); err != nil {
		return err
	}
	if _, finished := r.execute(ctx, e); !finished {
		// The record stays, so that another reset can finish the job.
		return nil
	}
	if err := r.Host.Files.Remove(metrics); err != nil {
		return host.DiskFault(err)
	}
	return r.record.Erase()
}
