package kubeapi

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/fault"
)

// patience is how long a TLS or authorisation failure may last. One passes only while a control
// plane is starting or has just been given a new rule.
const patience = 5 * time.Second

type transientError struct{ error }

func (e transientError) Unwrap() error { return e.error }

// Transient makes Retry try again until its deadline, whatever kind err is. It returns nil for nil.
func Transient(err error) error {
	if err == nil {
		return nil
	}
	return transientError{err}
}

// Retry calls attempt until it succeeds. It retries DNS, connection, server and clock failures and
// Transient errors until ctx ends, TLS and authorisation failures for a few seconds, and nothing
// else. It logs a cause when it first occurs or changes. When ctx ends it returns the last real cause.
// Requests that use the attempt's context honour Retry-After, and wait out a 429 themselves.
func Retry(ctx context.Context, log logrus.FieldLogger, attempt func(ctx context.Context) error) error {
	pauses := backoff.ExponentialBackOff{InitialInterval: 25 * time.Millisecond, MaxInterval: 2 * time.Second, Multiplier: 1.5, RandomizationFactor: 0.5}
	shared := &retrying{log: log}
	ctx = context.WithValue(ctx, retryingKey{}, shared)
	var refusedSince time.Time
	for {
		err := attempt(ctx)
		if err == nil {
			return nil
		} else if ended(ctx) {
			return cmp.Or(shared.lastCause(), err)
		}
		_, transient := errors.AsType[transientError](err)
		switch code := fault.CodeOf(err); {
		case transient || code == fault.APIServerDNS || code == fault.APIServerConnect || code == fault.Clock:
			refusedSince = time.Time{}
		case code != fault.APIServerTLS && code != fault.APIServerAuth:
			return err
		case refusedSince.IsZero():
			refusedSince = time.Now()
		case time.Since(refusedSince) >= patience:
			return err
		}
		shared.note(err)
		if !pause(ctx, shared.lengthen(pauses.NextBackOff())) {
			return err
		}
	}
}

// ended also sees a deadline that a socket has noticed before the context's own timer.
func ended(ctx context.Context) bool {
	deadline, set := ctx.Deadline()
	return ctx.Err() != nil || set && !time.Now().Before(deadline)
}

// gist is an error's text without the time of day.
func gist(err error) string {
	if clock, ok := errors.AsType[*clockError](err); ok {
		return clock.subject()
	}
	return err.Error()
}
