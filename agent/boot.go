package agent

import (
	"context"
	"slices"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/store"
)

// RunAtBoot runs what a step of the node's revision does in every boot, unless a run has got there
// first. It does not wait for the lock: the run that holds it may be waiting for a service that
// systemd starts only after this.
func RunAtBoot(ctx context.Context, options Options, name string) error {
	record, err := store.ReadToRunActions(options.Host)
	if err != nil {
		return err
	}
	revision := record.Current()
	if revision == nil || revision.Config == "" {
		options.Log.Infof("the node's first run has not ended, so %s is left to that", name)
		return nil
	}
	record.Source.Request.SetEnvironment()
	r := newRun(options, refreshing)
	r.record = record
	// Today's sources give only secrets, and the stored ones stand in while IMDS is away.
	loading, cancel := context.WithTimeout(ctx, replanTimeout)
	defer cancel()
	graph, err := r.LoadRevision(loading, r.view(), record.Source, *revision)
	if err != nil {
		return err
	}
	steps := graph.Steps(r.view())
	i := slices.IndexFunc(steps, func(step resource.Step) bool { return step.Name == name })
	if i < 0 {
		return fault.New(fault.Usage, "revision %s has no step %s", revision.Name, name)
	}
	plan, err := steps[i].Plan(ctx)
	for _, wanted := range plan.Resources {
		if action, isAction := wanted.(resource.Action); isAction && action.EveryBoot && err == nil {
			err = r.runOnceInThisBoot(ctx, action, name)
		}
	}
	return err
}

// runOnceInThisBoot is where a run and RunAtBoot may meet. The later one waits, and then has nothing to do.
func (r *run) runOnceInThisBoot(ctx context.Context, action resource.Action, step string) error {
	key, definition := r.markOf(action, step)
	unlock, err := r.record.LockAction(ctx, key)
	if err != nil {
		return err
	}
	defer unlock()
	if r.record.HasRun(key, definition) {
		return nil
	}
	if err := action.Run(ctx); err != nil {
		return err
	}
	return r.record.MarkRun(key, definition)
}
