package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"azure-node-agent/agent/fault"
)

// Followed is the outcome of Follow.
type Followed struct {
	// Report is of the run if there was one, and otherwise of the dry run.
	Report  Report
	Applied bool
}

var errSuperseded = errors.New("another run has configured the node since")

// Follow runs the graph only if a dry run passes and the config asks for something new, or if
// always is set. It never applies an input that was rolled back, and it stands down if another
// run has replaced the origin that the caller saw.
func Follow(ctx context.Context, options Options, seen Origin, always bool) (outcome Followed) {
	rehearsal, fingerprint := options, ""
	// A failure stays on show until a run succeeds, even if that run has nothing to change.
	last, _ := LastReport(options.Host.View())
	isNew := last.Result == ResultFailed
	rehearsal.DryRun = true
	outcome.Report = open(ctx, rehearsal, func(r *run) error {
		before, origin, rejected, wasGood := r.history.Current.digest(), r.state.Origin, r.state.Rejected, r.history.isGood()
		// Plans read the disk, so drift must not pass for a new input.
		if _, err := r.undoDrift(ctx); err != nil {
			r.Log.Debugf("cannot set drift aside: %v", err)
		}
		r.pinCurrentFiles()
		graph, err := r.execute(ctx)
		if fingerprint = r.history.Current.fingerprint(r.Host.Paths); err == nil && rejected == fingerprint {
			return fault.New(fault.Unclassified, "this config was rolled back, and is not tried again").Fix("change it, or apply it with `agent run`")
		}
		acts := slices.ContainsFunc(r.recorder.current().Changes(), func(c Change) bool { return c.Kind == KindAction || c.Kind == KindFile })
		isNew = isNew || acts || !wasGood || rejected != "" || before != r.history.Current.digest() || !origin.Equal(graph.Origin)
		return err
	})
	if outcome.Report.Result != ResultSucceeded || !isNew && !always {
		return outcome
	}

	report := open(ctx, options, func(r *run) error {
		// The rehearsal held no lock, so a run or a rollback may have come since.
		if !r.state.Origin.Equal(seen) || r.state.Rejected == fingerprint {
			return errSuperseded
		}
		outcome.Applied = true
		r.recorder.keepOnDisk()
		_, err := r.execute(ctx)
		if r.rolledBack() {
			// The failure blocked the later steps, so only the rehearsal saw the whole input.
			r.state.Rejected = fingerprint
			err = errors.Join(err, r.state.save())
		}
		return err
	})
	if report.Error != errSuperseded.Error() {
		outcome.Report = report
	}
	return outcome
}

// rolledBack reports whether the run tried a rollback, whatever came of it.
func (r *run) rolledBack() bool {
	return slices.ContainsFunc(r.recorder.current().Steps, func(step StepReport) bool { return step.Name == stepRollback })
}

// pinCurrentFiles puts every managed file in a dry run's overlay, out of reach of drift that
// comes while the steps plan.
func (r *run) pinCurrentFiles() {
	for _, step := range r.history.Current {
		for _, file := range step.Files {
			if attributes, ownerKnown := r.attributes(cmp.Or(file.Mode, 0o644), file.Owner); ownerKnown && !file.Keep {
				_ = r.Host.Files.WriteFile(file.Path, file.resource().Content, attributes)
			}
		}
	}
}
