// Package request holds what the IMDS and Key Vault clients share: retries,
// a proxy-free transport and the wording of failed requests.
package request

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// maxRetryAfter keeps an absurd header from overflowing a time.Duration.
const maxRetryAfter = 24 * time.Hour

// Schedule says how the pauses between attempts grow. Each is drawn from half
// to one and a half times its nominal length.
type Schedule struct {
	First, Longest time.Duration
	// OnRetry, if set, is told of each failure and the pause that follows.
	OnRetry func(err error, wait time.Duration)
}

type transientError struct {
	error
	notBefore time.Duration
}

func (e *transientError) Unwrap() error { return e.error }

// Transient marks err as worth another attempt, no sooner than notBefore.
func Transient(err error, notBefore time.Duration) error {
	return &transientError{err, notBefore}
}

// GaveUpError means that the context ended while attempts were still failing.
type GaveUpError struct {
	// Last is the last failure that was not caused by the context ending.
	Last     error
	Attempts int
	Elapsed  time.Duration
	ended    error
}

func (e *GaveUpError) Error() string {
	attempts := strconv.Itoa(e.Attempts) + " attempts"
	if e.Attempts == 1 {
		attempts = "1 attempt"
	}
	return e.Last.Error() + "; gave up after " + attempts + " in " + e.Elapsed.Round(100*time.Millisecond).String()
}

func (e *GaveUpError) Unwrap() []error { return []error{e.Last, e.ended} }

// Retry calls attempt until it succeeds, fails with an error that is not
// marked Transient, or ctx ends.
func Retry[T any](ctx context.Context, schedule Schedule, attempt func() (T, error)) (T, error) {
	pauses := &pauses{ExponentialBackOff: backoff.ExponentialBackOff{
		InitialInterval:     schedule.First,
		MaxInterval:         schedule.Longest,
		Multiplier:          1.5,
		RandomizationFactor: 0.5,
	}}
	var (
		started = time.Now()
		gaveUp  GaveUpError
		final   error
	)
	result, err := backoff.Retry(ctx, func() (T, error) {
		gaveUp.Attempts++
		result, err := attempt()
		if err == nil {
			return result, nil
		}
		transient, ok := errors.AsType[*transientError](err)
		if !ok {
			final = err
			return result, backoff.Permanent(err)
		}
		if gaveUp.Last == nil || ctx.Err() == nil {
			gaveUp.Last = transient.error
		}
		pauses.notBefore = transient.notBefore
		return result, transient.error
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0), backoff.WithNotify(schedule.OnRetry))
	if err == nil || final != nil {
		return result, final
	}
	gaveUp.Elapsed, gaveUp.ended = time.Since(started), ctx.Err()
	return result, &gaveUp
}

// pauses adds jitter on top of a server's Retry-After, so that a fleet that was
// throttled together does not come back together.
type pauses struct {
	backoff.ExponentialBackOff
	notBefore time.Duration
}

func (p *pauses) NextBackOff() time.Duration {
	next := p.ExponentialBackOff.NextBackOff()
	if next >= p.notBefore {
		return next
	}
	return p.notBefore + rand.N(max(p.notBefore/2, p.InitialInterval))
}

// RetryAfter reads the header of that name, in seconds or as a date. It is zero
// when absent or malformed.
func RetryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if date, err := http.ParseTime(value); err == nil {
		return min(max(time.Until(date), 0), maxRetryAfter)
	}
	return 0
}
