package kubeapi

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/retry"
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
	shared := &retrying{log: log}
	schedule := retry.Schedule{First: 25 * time.Millisecond, Longest: 2 * time.Second, OnRetry: shared.note}
	var refusedSince time.Time
	err := retry.Do(context.WithValue(ctx, retryingKey{}, shared), schedule, func(ctx context.Context) error {
		err := attempt(ctx)
		_, transient := errors.AsType[transientError](err)
		switch code := fault.CodeOf(err); {
		case transient || code == fault.APIServerDNS || code == fault.APIServerConnect || code == fault.Clock:
			refusedSince = time.Time{}
		case code != fault.APIServerTLS && code != fault.APIServerAuth:
			return retry.Stop(err)
		case refusedSince.IsZero():
			refusedSince = time.Now()
		case time.Since(refusedSince) >= patience:
			return retry.Stop(err)
		}
		return shared.heeding(err)
	})
	if err != nil && retry.Ended(ctx) {
		return cmp.Or(shared.lastCause(), err)
	}
	return err
}

// outlastThrottling repeats a request that is made under Retry for as long as the answer is 429. To start
// the attempt over would send a server that is overloaded the requests that it has answered already.
func outlastThrottling(ctx context.Context, request func(context.Context) error) error {
	shared, underRetry := ctx.Value(retryingKey{}).(*retrying)
	if !underRetry {
		return request(ctx)
	}
	// The pauses outgrow Retry-After, so that a fleet thins out while the server keeps refusing.
	schedule := retry.Schedule{First: 650 * time.Millisecond, Longest: 5 * time.Second, Growth: 2, OnRetry: shared.note}
	return retry.Do(ctx, schedule, func(ctx context.Context) error {
		err := request(ctx)
		if !apierrors.IsTooManyRequests(err) {
			return retry.Stop(err)
		}
		return shared.heeding(err)
	})
}

// retrying is what Retry shares with the requests of its attempts, through their context.
type retrying struct {
	log logrus.FieldLogger

	mu   sync.Mutex
	last error
	// notBefore is the latest time that any answer named. An attempt may return another request's error, or none.
	notBefore time.Time
}

type retryingKey struct{}

// Heed keeps the Retry that ctx came from, if any, from making another attempt before an answer's Retry-After.
func Heed(ctx context.Context, answer *http.Response) {
	if r, ok := ctx.Value(retryingKey{}).(*retrying); ok {
		r.mu.Lock()
		defer r.mu.Unlock()
		if until := time.Now().Add(retry.Asked(answer.Header)); until.After(r.notBefore) {
			r.notBefore = until
		}
	}
}

// heeding makes the pause after err last beyond notBefore.
func (r *retrying) heeding(err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return retry.After(time.Until(r.notBefore), err)
}

// note logs a cause when it first occurs or changes.
func (r *retrying) note(err error, _ time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.last == nil || gist(err) != gist(r.last) {
		r.log.Warnf("%v; trying again", err)
	}
	r.last = err
}

func (r *retrying) lastCause() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.last
}

// gist is an error's text without the time of day.
func gist(err error) string {
	if clock, ok := errors.AsType[*clockError](err); ok {
		return clock.subject()
	}
	return err.Error()
}
