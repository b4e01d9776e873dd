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

// gaveUpError means that the context ended while attempts were still failing.
type gaveUpError struct {
	// last is the last failure that was not caused by the context ending.
	last     error
	attempts int
	elapsed  time.Duration
	ended    error
}

func (e *gaveUpError) Error() string {
	attempts := strconv.Itoa(e.attempts) + " attempts"
	if e.attempts == 1 {
		attempts = "1 attempt"
	}
	return e.last.Error() + "; gave up after " + attempts + " in " + e.elapsed.Round(100*time.Millisecond).String()
}

func (e *gaveUpError) Unwrap() []error { return []error{e.last, e.ended} }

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
		gaveUp  gaveUpError
		final   error
	)
	result, err := backoff.Retry(ctx, func() (T, error) {
		gaveUp.attempts++
		result, err := attempt()
		if err == nil {
			return result, nil
		}
		transient, ok := errors.AsType[*transientError](err)
		if !ok {
			final = err
			return result, backoff.Permanent(err)
		}
		if gaveUp.last == nil || ctx.Err() == nil {
			gaveUp.last = transient.error
		}
		pauses.notBefore = transient.notBefore
		return result, transient.error
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0), backoff.WithNotify(schedule.OnRetry))
	if err == nil || final != nil {
		return result, final
	}
	gaveUp.elapsed, gaveUp.ended = time.Since(started), ctx.Err()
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
