package agent

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"azure-node-agent/agent/fault"
)

// timeToExplain is what work that has passed the deadline gets to say what it was waiting for.
const timeToExplain = time.Second

// guard turns a panic into an error, so that the run still ends with a report.
func (r *run) guard(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			r.Log.Errorf("panic: %v\n%s", cause, debug.Stack())
			err = fault.New(fault.Unclassified, "panic: %v", cause).
				Fix("this is a bug in the agent; please report it with the log")
		}
	}()
	return work()
}

// await runs work that writes nothing, and abandons it if it ignores the end of the context.
func await[T any](ctx context.Context, r *run, work func() (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		var o outcome
		o.err = r.guard(func() (err error) { o.value, err = work(); return err })
		done <- o
	}()
	select {
	case o := <-done:
		return o.value, o.err
	case <-ctx.Done():
	}
	select {
	case o := <-done:
		return o.value, o.err
	case <-time.After(timeToExplain):
		var none T
		return none, context.Cause(ctx)
	}
}

// explainStop puts a signal or the deadline into an error that the end of the context caused.
// At the deadline, an error that knows what it waited for keeps its own code.
func explainStop(ctx context.Context, err error) error {
	cause := context.Cause(ctx)
	switch {
	case err == nil || cause == nil:
		return err
	case ctx.Err() == context.Canceled:
		return cause
	case fault.CodeOf(err) != fault.Unclassified:
		return err
	case err.Error() == cause.Error() || err.Error() == ctx.Err().Error():
		return fault.Default(fault.Deadline, cause)
	}
	return fault.Default(fault.Deadline, fmt.Errorf("%s: %w", err.Error(), cause))
}
