package agent

import (
	"context"
	"errors"
	"io/fs"
	"slices"
)

// Reset runs a graph that takes the node apart. Since its steps ask for none of the agent's files,
// all are pruned or restored. The records of the node then go too.
func Reset(ctx context.Context, options Options) Report {
	return open(ctx, options, func(r *run) error {
		// With no good state there is nothing to roll back to, whatever fails.
		r.history.clear()
		metrics := r.state.Origin.MetricsPath()
		if _, err := r.execute(ctx); err != nil {
			return err
		}
		if slices.ContainsFunc(r.recorder.current().Steps, func(step StepReport) bool { return step.Status == StatusFailed }) {
			// A step failed. The state stays, so that another reset can finish the job.
			return nil
		}
		return diskError(errors.Join(r.Host.Files.Remove(metrics), r.emptyDir(r.Host.Paths.StateDir)))
	})
}

// emptyDir spares the lock, which another run may be waiting for.
func (r *run) emptyDir(dir string) error {
	names, err := r.Host.Files.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, name := range names {
		path := r.Host.Join(dir, name)
		if path == r.Host.Join(r.Host.Paths.StateDir, lockName) {
			continue
		}
		if info, _ := r.Host.Files.Stat(path); info.IsDir && info.Link == "" {
			err = errors.Join(err, r.emptyDir(path))
		}
		err = errors.Join(err, r.Host.Files.Remove(path))
	}
	return err
}
