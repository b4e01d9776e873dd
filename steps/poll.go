package steps

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// keepTrying polls, from milliseconds up, and returns the last error that was not the deadline's doing.
func (in *inputs) keepTrying(ctx context.Context, what string, timeout time.Duration, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	policy := backoff.NewExponentialBackOff()
	policy.InitialInterval, policy.MaxInterval = 10*time.Millisecond, 400*time.Millisecond
	var last error
	nextNote := time.Now().Add(10 * time.Second)
	_, err := backoff.Retry(ctx, func() (none struct{}, err error) {
		if err = try(ctx); ctx.Err() == nil || last == nil {
			last = err
		}
		if err != nil && time.Now().After(nextNote) {
			nextNote = time.Now().Add(30 * time.Second)
			in.Log.Infof("waiting for %s: %v", what, last)
		}
		return none, err
	}, backoff.WithBackOff(policy), backoff.WithMaxElapsedTime(0))
	if err != nil && ctx.Err() != nil {
		return last
	}
	return err
}

// pollUntil is keepTrying for a condition.
func (in *inputs) pollUntil(ctx context.Context, what string, timeout time.Duration, done func() bool) error {
	return in.keepTrying(ctx, what, timeout, func(context.Context) error {
		if !done() {
			return errors.New("not yet")
		}
		return nil
	})
}
