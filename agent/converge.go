package agent

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"azure-node-agent/agent/report"
	"azure-node-agent/agent/resource"
)

// operation is one difference between a resource and the host, with the means to remove it.
// A check has no change.
type operation struct {
	change *report.Change
	apply  func(ctx context.Context) error
}

func (op operation) isChange() bool { return op.change != nil }

// converge compares the whole plan before it applies any of it. That is why a dry run predicts a
// run exactly, and why one write of the record can precede all the changes.
func (r *run) converge(ctx context.Context, plan resource.Plan, step *report.Step) error {
	step.Reason = plan.Reason
	// A pass over stored resources collects its failures here, and does the rest.
	var failures error
	goOn := func(err error) bool {
		failures = errors.Join(failures, err)
		return err == nil || r.replays()
	}
	operations, ok := r.compareFiles(plan, step, goOn)
	var leftAlone []string
	for i, wanted := range plan.Resources {
		switch name := systemResourceName(wanted); {
		case name == "" || !ok:
		case r.Host.System == nil:
			leftAlone = append(leftAlone, name)
		default:
			var err error
			operations[i], err = r.compareSystem(ctx, wanted, step)
			ok = goOn(err)
		}
	}
	if !ok {
		return failures
	}
	all := slices.Concat(operations...)
	if step.Name == stepCleanUp {
		all = append(r.compareRefreshers(slices.Sorted(maps.Keys(r.Refreshers))...), all...)
	} else {
		all = append(all, r.compareRefreshers(step.Name)...)
	}
	if err := r.recordAhead(plan, step.Name, all); err != nil {
		return cmp.Or(failures, err)
	}
	if slices.ContainsFunc(all, operation.isChange) {
		// A change may end the agent, or the machine. The report must name its step by then.
		r.recorder.Flush()
	}
	for _, op := range all {
		if err := op.apply(ctx); !goOn(err) {
			return failures
		} else if err == nil && op.change != nil {
			step.Changes = append(step.Changes, *op.change)
			r.Log.WithField("step", step.Name).Debugf("%s %s %s", op.change.Action, op.change.Kind, op.change.Target)
		}
	}

	if action, has := r.Refreshers[step.Name]; has && r.Host.System == nil && len(step.Changes) > 0 {
		leftAlone = append(leftAlone, systemResourceName(action))
	}
	if len(leftAlone) > 0 {
		note := "not touched under --root: " + strings.Join(leftAlone, ", ")
		step.Reason = strings.TrimPrefix(step.Reason+"; "+note, "; ")
	}
	switch {
	case len(step.Changes) > 0:
		step.Status = report.StatusChanged
	case plan.Skipped, len(leftAlone) > 0 && len(leftAlone) == len(plan.Resources):
		step.Status = report.StatusSkipped
	default:
		step.Status = report.StatusUnchanged
	}
	return failures
}

// compareFiles first prunes the files that the step has dropped, since one may be in another's way.
func (r *run) compareFiles(plan resource.Plan, step *report.Step, goOn func(error) bool) ([][]operation, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// An earlier step may have made a link.
	r.paths.real = r.Host.ParentResolver()
	for _, wanted := range plan.Resources {
		if file, isFile := wanted.(resource.File); isFile && !goOn(r.paths.claim(file, step.Name)) {
			return nil, false
		}
	}
	if !goOn(r.forget(plan)) || r.purpose != repairing && !goOn(r.prune(r.paths.ofStep[step.Name], step)) {
		return nil, false
	}
	operations := make([][]operation, len(plan.Resources))
	for i, wanted := range plan.Resources {
		var err error
		switch wanted := wanted.(type) {
		case resource.Directory:
			operations[i], err = r.compareDirectory(wanted)
		case resource.File:
			if err = r.makeRoomFor(wanted); err == nil {
				operations[i], err = r.compareFile(wanted)
			}
			if err != nil {
				r.lackingFiles = append(r.lackingFiles, wanted.Restarts...)
			}
		}
		if err != nil {
			operations[i] = nil
		}
		if !goOn(err) {
			return nil, false
		}
	}
	return operations, true
}

// recordAhead puts on the disk what must survive a crash during the operations.
func (r *run) recordAhead(plan resource.Plan, step string, operations []operation) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.plans[step] = plan
	inIndex := func(op operation) bool { return op.change != nil && op.change.Kind != report.KindAction }
	if slices.ContainsFunc(operations, operation.isChange) {
		if err := r.markUnderway(); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(operations, inIndex) {
		return r.record.SaveIndex()
	}
	return nil
}
