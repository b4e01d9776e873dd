package agent

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"azure-node-agent/agent/resource"
)

const stepCleanUp = "clean-up"

// cleanUp follows a whole, successful run with what no step answers for: the files of steps that
// no longer exist, and restarts owed to services that no step names. It is reported only if it acts.
func (r *run) cleanUp(ctx context.Context) (succeeded bool) {
	orphans := resource.Step{Name: stepCleanUp, Plan: func(context.Context) (resource.Plan, error) {
		var plan resource.Plan
		for _, service := range r.adoptOrphans() {
			plan.Add(resource.Service{Name: service, State: resource.Refreshed})
		}
		plan.Reason = "left over from an earlier config"
		return plan, nil
	}}
	r.mu.Lock()
	needed := r.Host.System != nil && len(r.state.OwedRestarts) > 0 ||
		slices.ContainsFunc(slices.Collect(maps.Keys(r.state.Files)), func(path string) bool { return r.owners[path] == "" })
	r.mu.Unlock()
	if needed {
		r.recorder.list([]resource.Step{orphans})
		if r.runStep(ctx, orphans) != "" {
			return false
		}
	}
	if err := r.removeEmptyDirs(); err != nil {
		r.recorder.warn("cannot remove an empty directory: " + err.Error())
	}
	return true
}

// adoptOrphans hands unclaimed files to the clean-up step, which prunes them by not asking for
// them. It returns the services that will then be owed a restart.
func (r *run) adoptOrphans() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	services := slices.Collect(maps.Keys(r.state.OwedRestarts))
	for path, file := range r.state.Files {
		if r.owners[path] == "" {
			file.Step = stepCleanUp
			r.state.Files[path] = file
			services = append(services, file.Restarts...)
		}
	}
	slices.Sort(services)
	return slices.Compact(services)
}

// removeEmptyDirs removes the directories that were made only to hold files that are now gone.
func (r *run) removeEmptyDirs() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	inUse := maps.Clone(r.wantedDirs)
	for path := range r.owners {
		inUse[r.Host.Dir(path)] = true
	}
	// Backward, so that children go first and a deletion moves no index that is still to come.
	for i, dir := range slices.Backward(r.state.Directories) {
		if inUse[dir] {
			continue
		}
		if names, err := r.Host.Files.ReadDir(dir); len(names) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := r.Host.Files.Remove(dir); err != nil {
			return err
		}
		r.state.Directories = slices.Delete(r.state.Directories, i, i+1)
	}
	return r.state.save()
}
