// Package retry repeats an attempt until it succeeds. Every wait and poll of the agent goes through it.
package retry

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Schedule says how the pauses between attempts grow. Each is drawn from half to one and a half times its
// nominal length, so that nodes that fail together do not come back together.
type Schedule struct {
	First, Longest time.Duration
	// Growth multiplies each pause. Zero means 1.5.
	Growth float64
	// Timeout bounds all attempts together. Zero leaves that to the context.
	Timeout time.Duration
	// OnRetry, if set, is told of each failure and the pause that follows.
	OnRetry func(cause error, pause time.Duration)
}

// Do calls attempt at least once, and again until it succeeds, returns an error from Stop, or time runs out.
// When time runs out or ctx is cancelled, it returns the latest cause, and not the error that the end provoked.
func Do(ctx context.Context, schedule Schedule, attempt func(context.Context) error) error {
	if schedule.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, schedule.Timeout)
		defer cancel()
	}
	pauses := backoff.ExponentialBackOff{
		InitialInterval:     schedule.First,
		MaxInterval:         schedule.Longest,
		Multiplier:          cmp.Or(schedule.Growth, 1.5),
		RandomizationFactor: 0.5,
	}
	for latest := error(nil); ; {
		err := attempt(ctx)
		if stop, ok := errors.AsType[*backoff.PermanentError](err); ok {
			return stop.Err
		}
		if err == nil {
			return nil
		}
		pause := pauses.NextBackOff()
		if later, ok := errors.AsType[*laterError](err); ok {
			err, pause = later.error, max(pause, scatter(later.wait))
		}
		if Ended(ctx) {
			return cmp.Or(latest, err)
		}
		latest = err
		Report(ctx, err)
		if schedule.OnRetry != nil {
			schedule.OnRetry(err, pause)
		}
		select {
		case <-ctx.Done():
			return latest
		case <-time.After(pause):
		}
	}
}

// Value is Do for an attempt with a result. It returns the last attempt's, even with an error.
func Value[T any](ctx context.Context, schedule Schedule, attempt func(context.Context) (T, error)) (T, error) {
	var result T
	err := Do(ctx, schedule, func(ctx context.Context) (err error) {
		result, err = attempt(ctx)
		return err
	})
	return result, err
}

// Stop makes Do return err at once. It returns nil for nil.
func Stop(err error) error { return backoff.Permanent(err) }

// Ended reports whether ctx is over. It also sees a deadline that a socket has noticed before the context's timer.
func Ended(ctx context.Context) bool {
	deadline, set := ctx.Deadline()
	return ctx.Err() != nil || set && !time.Now().Before(deadline)
}

type notifyKey struct{}

// Notify returns a context under which every loop tells listen why an attempt failed, before it pauses.
// Listeners further out are told too. Loops may run side by side, so listen must be safe for concurrent use.
func Notify(ctx context.Context, listen func(cause error)) context.Context {
	return context.WithValue(ctx, notifyKey{}, func(cause error) {
		listen(cause)
		Report(ctx, cause)
	})
}

// Report tells the listeners of ctx a cause. It is for a wait that follows events, and so does not use Do.
func Report(ctx context.Context, cause error) {
	if listen, ok := ctx.Value(notifyKey{}).(func(error)); ok {
		listen(cause)
	}
}
