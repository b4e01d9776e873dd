package agent

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/store"
)

// SettleTime is how long a restored service must stay up to count as restored.
var SettleTime = 2 * time.Second

// restore brings the node to stored resources, and puts back what an unfinished change did beside them.
func (r *run) restore(ctx context.Context, step *report.Step, desired store.Desired) error {
	err := r.restoreAside(step, desired)
	stop, start := r.servicesToUndo(desired)
	steps := slices.Concat(store.Desired{stop}, desired, store.Desired{start})
	changes, replayErr := r.inner(restoring).replay(ctx, steps)
	step.Changes = append(step.Changes, changes...)
	return errors.Join(err, replayErr)
}

func (r *run) restoreAside(step *report.Step, desired store.Desired) error {
	wanted := desired.ByPath()
	for path, restarts := range r.record.Undo.Files {
		r.record.NeedRestart(path, restarts)
	}
	err := r.record.SaveIndex()
	for _, path := range slices.Sorted(maps.Keys(r.record.Undo.Files)) {
		change := report.Change{Kind: report.KindFile, Target: path, Action: "restore"}
		// One that the revision asks for is written anew, and must not pass for an original then.
		if copied := r.record.Aside(path); copied != "" && wanted[path] == nil {
			err = errors.Join(err, r.Host.Files.Copy(copied, path))
		} else if change.Action = "delete"; r.Host.View().Exists(path) && r.paths.entry(path) == nil {
			err = errors.Join(err, r.Host.Files.Remove(path))
		} else {
			continue
		}
		step.Changes = append(step.Changes, change)
	}
	return host.DiskFault(err)
}

// servicesToUndo returns steps for the services that the agent defined or an unfinished change started or stopped,
// and that the stored resources say nothing of. Those to stop come first, while they have their files.
func (r *run) servicesToUndo(desired store.Desired) (first, last store.Step) {
	before, files := map[string]resource.ServiceState{}, desired.ByPath()
	for _, revision := range r.record.Revisions {
		for _, service := range revision.Steps.Services() {
			// Its definition is about to go.
			unit := r.Host.ServiceDefinition(service.Name)
			if r.paths.entry(unit) != nil && files[unit] == nil && r.record.Original(r.paths.name(unit)) == "" {
				before[service.Name] = resource.Disabled
			}
		}
	}
	maps.Copy(before, r.record.Undo.Services)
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
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(SettleTime / 10):
		}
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
