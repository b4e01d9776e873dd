package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/store"
)

// Drift returns how the node differs from what the latest runs asked for, and unless this is a dry
// run repairs it. The error is for what it cannot compare or repair; the rest is done all the same.
// It reads no config, and leaves the last run's report as it is.
func Drift(ctx context.Context, options Options) (changes []report.Change, err error) {
	result := open(ctx, options, askNever, func(ctx context.Context, r *run) (err error) {
		r.logNotices()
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

// logNotices is for a pass whose report nobody sees. It has mended the record, so no later one would tell.
func (r *run) logNotices() {
	for _, notice := range r.record.Notices {
		if !r.DryRun {
			r.Log.Warn(notice)
		}
	}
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
	}
	// Known from the start, a file that has moved between steps is not pruned on the way.
	for _, file := range desired.Files() {
		r.paths.spared[r.paths.key(file.Path)] = true
	}
	r.schedule(ctx, steps, nil)
	r.cleanUp(ctx)
	var all []error
	for _, failure := range r.recorder.Failures() {
		all = append(all, failure.Err)
	}
	// A full disk fails every step in the same words.
	same := func(a, b error) bool { return fmt.Sprint(a) == fmt.Sprint(b) }
	all = slices.CompactFunc(append(all, r.record.SaveIndex()), same)
	return r.recorder.Current().Changes(), errors.Join(all...)
}
