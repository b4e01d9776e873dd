package agent

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/store"
)

// SettleTime is how long a restored service must stay up to count as restored.
var SettleTime = 2 * time.Second

// Drift returns how the node differs from what the latest runs asked for, and unless this is a dry
// run repairs it. The error is for what it cannot compare or repair; the rest is done all the same.
// It reads no config, and leaves the last run's report as it is.
func Drift(ctx context.Context, options Options) (changes []report.Change, err error) {
	result := open(ctx, options, askNever, func(ctx context.Context, r *run) (err error) {
		if r.record.Underway {
			return fault.New(fault.Interrupted, "a change was interrupted").Fix("`agent run` finishes it or undoes it")
		}
		if desired := r.record.Desired(); desired != nil {
			changes, err = r.inner(repairing).replay(ctx, desired)
		}
		return err
	})
	return changes, result.Err()
}

// replay applies stored resources, step after step, whatever becomes of each.
func (r *run) replay(ctx context.Context, desired store.Desired) ([]report.Change, error) {
	steps := make([]resource.Step, len(desired))
	for i, stored := range desired {
		steps[i] = resource.Step{Name: stored.Name}
		steps[i].Plan = func(context.Context) (resource.Plan, error) { return stored.Plan(), nil }
		if i > 0 {
			steps[i].After = []string{desired[i-1].Name}
		}
		// Known from the start, a file that has moved between steps is not pruned on the way.
		for _, wanted := range stored.Resources {
			if wanted.File != nil {
				r.paths.spared[r.paths.key(wanted.File.Path)] = true
			}
		}
	}
	r.schedule(ctx, steps, nil)
	r.cleanUp(ctx)
	var err error
	for _, failure := range r.recorder.Failures() {
		err = errors.Join(err, failure.Err)
	}
	return r.recorder.Current().Changes(), errors.Join(err, r.record.SaveIndex())
}

// servicesToUndo returns steps for the services that an unfinished change started or stopped, and
// that the stored resources say nothing of. Those to stop come first, while they have their files.
func (r *run) servicesToUndo(desired store.Desired) (first, last store.Step) {
	before := maps.Clone(r.record.Undo.Services)
	for _, service := range desired.Services() {
		if service.State != resource.Refreshed {
			delete(before, service.Name)
		}
	}
	first.Name, last.Name = "stop-again", "start-again"
	for _, name := range slices.Sorted(maps.Keys(before)) {
		step := &first
		if before[name] == resource.Running {
			step = &last
		}
		step.Resources = append(step.Resources, store.Resource{Service: &resource.Service{Name: name, State: before[name]}})
	}
	return first, last
}

// staysUp watches the services that are to run: one that rejects its files dies at once.
func (r *run) staysUp(ctx context.Context, desired store.Desired) error {
	if r.DryRun || r.Host.System == nil {
		return nil
	}
	first := map[string]time.Time{}
	for range 10 {
		time.Sleep(SettleTime / 10)
		for _, service := range desired.Services() {
			if service.State != resource.Running {
				continue
			}
			now, err := r.Host.System.Services.Status(ctx, service.Name)
			if err != nil {
				return err
			}
			since, seen := first[service.Name]
			if first[service.Name] = now.Since; !now.Running || seen && !since.Equal(now.Since) {
				return fault.New(fault.ServiceStart, "the files are restored, but %s does not stay up%s",
					service.Name, r.lastLogLines(ctx, service.Name, since))
			}
		}
	}
	return nil
}
