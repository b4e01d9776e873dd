package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/resource"
)

func (r *run) compareFirewall(wanted resource.Firewall, step *report.Step) ([]operation, error) {
	r.mu.Lock()
	r.wantsFirewall = true
	r.mu.Unlock()
	kernel := r.Host.System.Kernel
	switch has, err := kernel.HasFirewall(wanted.Closed); {
	case has, err != nil && len(wanted.Closed) == 0:
		// A kernel without nftables has no table to remove.
		return nil, nil
	case r.DryRun && errors.Is(err, fs.ErrPermission):
		step.Warnings = append(step.Warnings, "assuming that there is no nftables table, since only root can look")
	case err != nil:
		return nil, host.FirewallFault(err)
	}
	change := &report.Change{Kind: report.KindFirewall, Target: host.FirewallTable, Action: "delete"}
	if len(wanted.Closed) > 0 {
		change.Action, change.Detail = "set", "to keep pods from "+strings.Trim(fmt.Sprint(wanted.Closed), "[]")
	}
	return []operation{r.live(change, func(context.Context) error {
		return host.FirewallFault(kernel.SetFirewall(wanted.Closed))
	})}, nil
}

// hasStrayFirewall reports whether there is a table that no step of this pass has asked for.
func (r *run) hasStrayFirewall() bool {
	if r.wantsFirewall || r.purpose == repairing || r.Host.System == nil {
		return false
	}
	none, err := r.Host.System.Kernel.HasFirewall(nil)
	return !none && err == nil
}

// RepairFirewall is Drift for the firewall alone. It leaves a change that is under way to whoever finishes that.
func RepairFirewall(ctx context.Context, options Options) (changes []report.Change, err error) {
	result := open(ctx, options, askNever, func(ctx context.Context, r *run) error {
		r.logNotices()
		wanted := r.record.Desired().Firewall()
		if wanted == nil || r.record.Underway {
			return nil
		}
		operations, err := r.compareFirewall(*wanted, &report.Step{})
		for _, op := range operations {
			if err = op.apply(ctx); err == nil {
				changes = append(changes, *op.change)
			}
		}
		return err
	})
	return changes, result.Err()
}
