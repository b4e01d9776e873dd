package agent

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/retry"
	"azure-node-agent/agent/store"
)

// confirm checks a step that has ended, beside those that follow it. A failure becomes the step's.
func (r *run) confirm(ctx context.Context, step resource.Step, endings map[string]*ending) (blocker string) {
	if r.DryRun || r.Host.System == nil || len(step.Effects) == 0 {
		return ""
	}
	// What an earlier run changed may not have been checked.
	costly := r.resumes || r.recorder.Status(step.Name) == report.StatusChanged
	checks, err := checkAll(step, costly, func(effect resource.Effect) error {
		if after, waits := endings[effect.After]; waits {
			<-after.done
		}
		ctx := retry.Notify(ctx, func(cause error) { r.Log.WithField("step", step.Name).Debugf("waiting: %v", cause) })
		return r.ask(ctx, effect, effect.Wait)
	})
	r.recorder.Checked(step.Name, checks, explainStop(ctx, err))
	if err != nil {
		return "needs " + step.Name + ", which is not in effect"
	}
	return ""
}

// Verify makes the checks of the revision that the node is on, once each, and changes nothing.
func Verify(ctx context.Context, options Options, costly bool) []report.Check {
	record, _ := store.Read(options.Host)
	revision, checks := record.Current(), []report.Check{}
	if options.Host.System == nil || revision == nil || revision.Config == "" {
		return checks
	}
	r := newRun(options, repairing)
	r.record = record
	graph, err := await(ctx, r, func() (Graph, error) { return r.LoadRevision(ctx, r.view(), record.Source, *revision) })
	if err != nil {
		return append(checks, report.CheckOf("", resource.Effect{Name: "revision"}, resource.Unchecked("%w", err)))
	}
	steps := graph.Steps(r.view())
	leftOut, _ := selectSteps(steps, revision.Selection)
	found := make([][]report.Check, len(steps))
	var asking sync.WaitGroup
	for i, step := range steps {
		if leftOut[step.Name] == "" {
			asking.Go(func() {
				found[i], _ = checkAll(step, costly, func(effect resource.Effect) error {
					err := r.ask(ctx, effect, 0)
					if err != nil && retry.Ended(ctx) {
						return resource.Unchecked("no answer in time: %w", err)
					}
					return err
				})
			})
		}
	}
	asking.Wait()
	return append(checks, slices.Concat(found...)...)
}

// checkAll makes a step's checks side by side. The error is the first that fails a run.
func checkAll(step resource.Step, costly bool, ask func(resource.Effect) error) (checks []report.Check, failure error) {
	answers := make([]error, len(step.Effects))
	var asking sync.WaitGroup
	for i, effect := range step.Effects {
		if answers[i] = resource.ErrNotApplicable; costly || !effect.Costly {
			asking.Go(func() { answers[i] = ask(effect) })
		}
	}
	asking.Wait()
	for i, effect := range step.Effects {
		if errors.Is(answers[i], resource.ErrNotApplicable) {
			continue
		}
		check := report.CheckOf(step.Name, effect, answers[i])
		if checks = append(checks, check); check.Result == report.NotInEffect && !effect.Advisory && failure == nil {
			failure = fault.Default(fault.NotInEffect, answers[i])
		}
	}
	return checks, failure
}

// ask repeats a check that fails, for as long as wait.
func (r *run) ask(ctx context.Context, effect resource.Effect, wait time.Duration) error {
	giveUp := time.Now().Add(wait)
	schedule := retry.Schedule{First: 50 * time.Millisecond, Longest: time.Second}
	return retry.Do(ctx, schedule, func(ctx context.Context) error {
		_, err := await(ctx, r, func() (none struct{}, err error) { return none, effect.Check(ctx) })
		if errors.Is(err, host.ErrUnavailable) {
			err = resource.Unchecked("%w", err)
		}
		final := errors.Is(err, resource.ErrUnchecked) || errors.Is(err, resource.ErrNotApplicable)
		if final || !time.Now().Before(giveUp) {
			return retry.Stop(err)
		}
		return err
	})
}
