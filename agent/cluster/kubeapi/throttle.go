package kubeapi

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
)

// A pause after Retry-After is lengthened at random, by up to a spread that doubles while the server keeps
// refusing. A fleet that was throttled together then comes back apart, and thins out.
const (
	firstSpread  = time.Second
	widestSpread = 8 * time.Second
)

func scatter(retryAfter, spread time.Duration) time.Duration {
	return retryAfter + rand.N(max(spread, retryAfter/2))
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

// note logs a cause when it first occurs or changes.
func (r *retrying) note(err error) {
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

// lengthen makes a pause last beyond notBefore.
func (r *retrying) lengthen(planned time.Duration) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if left := time.Until(r.notBefore); left > 0 {
		return planned + scatter(left, firstSpread)
	}
	return planned
}

// Heed keeps the Retry that ctx came from, if any, from making another attempt before a refusal's Retry-After.
func Heed(ctx context.Context, refusal *http.Response) {
	if r, ok := ctx.Value(retryingKey{}).(*retrying); ok {
		r.mu.Lock()
		defer r.mu.Unlock()
		if until := time.Now().Add(retryAfter(refusal)); until.After(r.notBefore) {
			r.notBefore = until
		}
	}
}

func retryAfter(response *http.Response) time.Duration {
	seconds, err := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
	if err != nil {
		return 0
	}
	return time.Duration(seconds) * time.Second
}

// outlastThrottling repeats a request that is made under Retry for as long as the answer is 429. To start
// the attempt over would send a server that is overloaded the requests that it has answered already.
func outlastThrottling(ctx context.Context, request func() error) error {
	r, underRetry := ctx.Value(retryingKey{}).(*retrying)
	for spread := firstSpread; ; spread = min(2*spread, widestSpread) {
		err := request()
		status, ok := errors.AsType[*statusError](err)
		if !underRetry || !ok || status.Code != http.StatusTooManyRequests {
			return err
		}
		r.note(err)
		if !pause(ctx, scatter(status.retryAfter, spread)) {
			return err
		}
	}
}

// pause returns false if ctx ends first.
func pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}
