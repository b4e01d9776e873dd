package agent

import (
	"context"
	"errors"
	"slices"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
)

const (
	stepRollback = "rollback"
	// A rollback has its own deadline, because the run's may be what ended the run.
	rollbackTimeout = 2 * time.Minute
	// How long a restored service must stay up to count as restored.
	settleTime = 2 * time.Second
)

// remember records what the run asked for, and undoes a run that broke a running service.
func (r *run) remember(ctx context.Context, steps []resource.Step, whole bool) error {
	r.history.Current = takeSnapshot(steps, r.plans, r.history.Current)
	if whole {
		r.history.markGood()
		r.state.Rejected = ""
	}
	// A full disk must not hide the failure of a step, nor keep the rollback from trying.
	err := errors.Join(r.history.save(), r.state.save())
	if !whole && r.brokeService(ctx, steps) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rollbackTimeout)
		defer cancel()
		if r.rollBack(ctx, 0) == nil {
			r.recorder.update(func() { r.recorder.report.RolledBack = true })
		}
	}
	if !whole {
		return nil
	}
	return err
}

// brokeService reports whether a service that ran on the last good state failed after its restart.
func (r *run) brokeService(ctx context.Context, steps []resource.Step) bool {
	paths := r.Host.Paths
	if r.DryRun || errors.Is(ctx.Err(), context.Canceled) || len(r.history.Good) == 0 ||
		r.history.Good[0].fingerprint(paths) == r.history.Current.fingerprint(paths) {
		return false
	}
	changes := r.recorder.current().Changes()
	movedServer := slices.ContainsFunc(changes, func(change Change) bool {
		return change.Target == paths.Kubeconfig || change.Target == paths.JoinedKubeconfig
	})
	return slices.ContainsFunc(steps, func(step resource.Step) bool {
		failure := r.recorder.failure(step.Name)
		if errors.Is(failure, host.ErrManagerAway) {
			return false
		}
		switch fault.CodeOf(failure) {
		case fault.OK, fault.Disk:
			return false
		case fault.APIServerConnect, fault.APIServerDNS, fault.Clock:
			// An outage is not the change's fault, unless the change named another server.
			return movedServer && r.restarting[step.Name]
		default:
			return r.restarting[step.Name]
		}
	})
}

// Rollback returns the node to its previous good state: the one before the present one, or after
// a failed run the last good one. The daemon will not apply the input that it leaves.
func Rollback(ctx context.Context, options Options) Report {
	return open(ctx, options, func(r *run) error {
		back := 0
		if r.history.isGood() {
			back = 1
		}
		if back >= len(r.history.Good) {
			return fault.New(fault.Unclassified, "there is no earlier good state to return to")
		}
		r.recorder.keepOnDisk()
		_ = r.rollBack(ctx, back)
		return nil
	})
}

// rollBack replays a good state, as one step of the report.
func (r *run) rollBack(ctx context.Context, back int) error {
	r.recorder.list([]resource.Step{{Name: stepRollback}})
	r.recorder.begin(stepRollback)
	started := time.Now()
	step := StepReport{Name: stepRollback, Status: StatusUnchanged, Reason: "restored the last good state"}

	// Recorded first, so that after a crash the daemon finishes the rollback, not the change.
	// A second step back leaves the config's own input on record, not the state in between.
	if back == 0 || r.state.Rejected == "" {
		r.state.Rejected = r.history.Current.fingerprint(r.Host.Paths)
	}
	r.history.Good = r.history.Good[back:]
	r.history.Current = r.history.Good[0]
	err := errors.Join(r.state.save(), r.history.save())
	if err == nil {
		step.Changes, err = r.replay(ctx, nil)
	}
	if err == nil && !r.DryRun {
		err = r.staysUp(ctx, step.Changes)
	}
	if len(step.Changes) > 0 {
		step.Status = StatusChanged
	}
	step.DurationMs = time.Since(started).Milliseconds()
	r.recorder.end(step, err)
	return err
}

// replay brings the node to the history's current state. Managed files that the state does not
// list are pruned, unless they are to be kept.
func (r *run) replay(ctx context.Context, kept []string) ([]Change, error) {
	options := r.Options
	options.Observe = nil
	inner := newRun(options)
	inner.state, inner.history = r.state, r.history
	for _, path := range kept {
		inner.owners[path] = stepCleanUp
	}
	if inner.schedule(ctx, r.history.Current.steps(), nil) {
		inner.cleanUp(ctx)
	}
	report := inner.recorder.finish(nil)
	return report.Changes(), inner.recorder.failure(report.FailedStep)
}

// staysUp watches the services that were just started: one that rejects its files dies at once.
func (r *run) staysUp(ctx context.Context, changes []Change) error {
	started := slices.DeleteFunc(slices.Clone(changes), func(change Change) bool {
		return change.Kind != KindService || change.Action != "start" && change.Action != "restart"
	})
	first := map[string]time.Time{}
	ticker := time.NewTicker(settleTime / 10)
	defer ticker.Stop()
	for end := time.Now().Add(settleTime); len(started) > 0 && time.Now().Before(end); <-ticker.C {
		for _, change := range started {
			now, err := r.Host.System.Services.Status(ctx, change.Target)
			if err != nil {
				return err
			}
			since, seen := first[change.Target]
			if first[change.Target] = now.Since; !now.Running || seen && !since.Equal(now.Since) {
				return fault.New(fault.ServiceStart, "the files are restored, but %s does not stay up%s", change.Target, r.lastLogLines(ctx, change.Target, since))
			}
		}
	}
	return nil
}
