package agent

import (
	"context"
	"maps"
	"slices"
)

// Standing is what earlier runs left for the daemon.
type Standing struct {
	Origin Origin
	// Managed are the files and folders to watch for drift.
	Managed []string
	// Records are the files that change when a run changes either of those.
	Records []string
}

// ReadStanding reads the state without waiting for a run under way.
func ReadStanding(ctx context.Context, options Options) (standing Standing, err error) {
	standing.Records = []string{statePath(options.Host.Layout), historyPath(options.Host.Layout), reportPath(options.Host.Layout)}
	options.DryRun = true
	report := open(ctx, options, func(r *run) error {
		standing.Origin = r.state.Origin
		for _, step := range r.history.Current {
			for _, dir := range step.Directories {
				standing.Managed = append(standing.Managed, dir.Path)
			}
			for _, file := range step.Files {
				standing.Managed = append(standing.Managed, file.Path)
			}
		}
		return nil
	})
	return standing, report.err()
}

// Drift returns how the node differs from what the latest runs asked for, and unless this is a
// dry run repairs it. It reads no config, and leaves the last run's report as it is.
func Drift(ctx context.Context, options Options) (changes []Change, err error) {
	report := open(ctx, options, func(r *run) (err error) {
		changes, err = r.undoDrift(ctx)
		return err
	})
	return changes, report.err()
}

func (r *run) undoDrift(ctx context.Context) ([]Change, error) {
	if r.history.Current == nil {
		return nil, nil
	}
	current := r.history.Current.files()
	listed := func(path string) bool { return current[path] != nil }
	return r.replay(ctx, slices.DeleteFunc(slices.Collect(maps.Keys(r.state.Files)), listed))
}
