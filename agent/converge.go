package agent

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"azure-node-agent/agent/resource"
)

// operation is one difference between a resource and the host, with the means to remove it.
// A check has no change.
type operation struct {
	change *Change
	apply  func(ctx context.Context) error
}

// converge compares the whole plan before it applies any of it. That is why a dry run predicts a
// run exactly, and why one write of the state can record every intent ahead of the changes.
func (r *run) converge(ctx context.Context, plan resource.Plan, report *StepReport) error {
	report.Reason = plan.Reason
	operations := make([][]operation, len(plan.Resources))
	if err := r.prepareFiles(plan, operations, report); err != nil {
		return err
	}

	var leftAlone []string
	for i, wanted := range plan.Resources {
		name := systemResourceName(wanted)
		switch {
		case name == "":
		case r.Host.System == nil:
			leftAlone = append(leftAlone, name)
		default:
			var err error
			if operations[i], err = r.compareSystem(ctx, wanted, report); err != nil {
				return err
			}
		}
	}

	for _, op := range slices.Concat(operations...) {
		if err := op.apply(ctx); err != nil {
			return err
		}
		if op.change != nil {
			report.Changes = append(report.Changes, *op.change)
			r.Log.WithField("step", report.Name).Debugf("%s %s %s", op.change.Action, op.change.Kind, op.change.Target)
		}
	}

	if len(leftAlone) > 0 {
		note := "not touched under --root: " + strings.Join(leftAlone, ", ")
		report.Reason = strings.TrimPrefix(report.Reason+"; "+note, "; ")
	}
	switch {
	case len(report.Changes) > 0:
		report.Status = StatusChanged
	case plan.Skipped, len(leftAlone) > 0 && len(leftAlone) == len(plan.Resources):
		report.Status = StatusSkipped
	default:
		report.Status = StatusUnchanged
	}
	return nil
}

// systemResourceName is empty for files and directories.
func systemResourceName(wanted resource.Resource) string {
	switch wanted := wanted.(type) {
	case resource.Service:
		return "service " + wanted.Name
	case resource.Sysctl:
		return "sysctl " + wanted.Key
	case resource.KernelModule:
		return "module " + wanted.Name
	case resource.User:
		return "user " + wanted.Name
	case resource.Action:
		return fmt.Sprintf("action %q", wanted.Name)
	case resource.Check:
		return fmt.Sprintf("check %q", wanted.Name)
	}
	return ""
}
