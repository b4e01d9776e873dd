package agent

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"azure-node-agent/agent/report"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/retry"
	"azure-node-agent/agent/store"
)

// ending is how a step ended, readable once done is closed.
type ending struct {
	done chan struct{}
	// blocker says why the steps that need this one cannot run.
	blocker string
	// unconfirmed is the same for the checks of the step and of all that it needs, once checked is closed.
	checked     chan struct{}
	unconfirmed string
}

// schedule starts each step as soon as its needs are met, and reports whether all succeeded.
func (r *run) schedule(ctx context.Context, steps []resource.Step, leftOut map[string]string) bool {
	endings := map[string]*ending{}
	names := make([]string, len(steps))
	for i, step := range steps {
		endings[step.Name], names[i] = &ending{done: make(chan struct{}), checked: make(chan struct{})}, step.Name
	}
	r.recorder.List(names...)

	var running sync.WaitGroup
	for _, step := range steps {
		running.Go(func() {
			own := endings[step.Name]
			defer close(own.checked)
			own.blocker = awaitNeeds(step, endings)
			ran := false
			switch {
			case leftOut[step.Name] != "":
				r.recorder.End(report.Step{Name: step.Name, Status: report.StatusSkipped, Reason: leftOut[step.Name]}, nil)
			case own.blocker != "":
				r.recorder.End(report.Step{Name: step.Name, Status: report.StatusBlocked, Reason: own.blocker}, nil)
			default:
				own.blocker = r.runStep(ctx, step)
				ran = own.blocker == ""
			}
			if close(own.done); ran {
				own.unconfirmed = r.confirm(ctx, step, endings)
			}
			own.unconfirmed = cmp.Or(awaitChecks(step, endings), own.unconfirmed)
		})
	}
	running.Wait()
	return !slices.ContainsFunc(steps, func(step resource.Step) bool {
		return endings[step.Name].blocker+endings[step.Name].unconfirmed != ""
	})
}

// awaitNeeds is for a step that is left out too, so that those around it keep their order.
func awaitNeeds(step resource.Step, endings map[string]*ending) (blocker string) {
	for _, name := range step.Needs {
		<-endings[name].done
		blocker = cmp.Or(blocker, endings[name].blocker)
	}
	for _, name := range step.After {
		<-endings[name].done
	}
	if step.NeedsEffects {
		return cmp.Or(blocker, awaitChecks(step, endings))
	}
	return blocker
}

func awaitChecks(step resource.Step, endings map[string]*ending) (unconfirmed string) {
	for _, name := range step.Needs {
		<-endings[name].checked
		unconfirmed = cmp.Or(unconfirmed, endings[name].unconfirmed)
	}
	return unconfirmed
}

// runStep returns why the steps that need this one cannot run, if they cannot.
func (r *run) runStep(ctx context.Context, step resource.Step) (blocker string) {
	r.recorder.Begin(step.Name)
	r.Log.WithField("step", step.Name).Debug("started")
	started := time.Now()
	ctx = retry.Notify(ctx, func(cause error) { r.recorder.Waiting(step.Name, cause) })
	result, hold := report.Step{Name: step.Name}, ""
	err := explainStop(ctx, r.guard(func() error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		plan, err := await(ctx, r, func() (resource.Plan, error) { return step.Plan(ctx) })
		result.Warnings, hold = plan.Warnings, plan.Hold
		if err != nil {
			return err
		}
		return r.converge(ctx, plan, &result)
	}))
	result.DurationMs = time.Since(started).Milliseconds()
	r.recorder.End(result, err)
	if err != nil {
		return "needs " + step.Name + ", which failed"
	}
	if hold != "" {
		blocker = "held by " + step.Name + " " + hold
		r.recorder.Update(func(run *report.Run) { run.Held = blocker })
	}
	return blocker
}

// execute returns all that the node is now asked to be. The failure of a step is in the report.
func (r *run) execute(ctx context.Context, e execution) (desired store.Desired, finished bool) {
	finished = r.schedule(ctx, e.steps, e.leftOut) && (len(e.leftOut) > 0 || r.cleanUp(ctx))
	if finished && len(e.leftOut) == 0 {
		r.record.Incomplete = false
	}
	return r.record.Desired().With(e.steps, r.plans), finished
}
