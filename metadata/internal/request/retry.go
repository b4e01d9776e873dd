// Package request holds what the IMDS and Key Vault clients share: a proxy-free transport and the wording of
// failed requests.
package request

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"azure-node-agent/agent/retry"
)

// Retry is retry.Value. If ctx ends it, the error says for how long it tried, and wraps ctx's too.
func Retry[T any](ctx context.Context, schedule retry.Schedule, attempt func(context.Context) (T, error)) (T, error) {
	started, attempts := time.Now(), 0
	result, err := retry.Value(ctx, schedule, func(ctx context.Context) (T, error) {
		attempts++
		return attempt(ctx)
	})
	if err == nil || !retry.Ended(ctx) {
		return result, err
	}
	<-ctx.Done()
	tried := fmt.Sprint(attempts, " attempts")
	if attempts == 1 {
		tried = "1 attempt"
	}
	elapsed := time.Since(started).Round(100 * time.Millisecond)
	return result, endedError{fmt.Errorf("%w; gave up after %s in %s", err, tried, elapsed), ctx.Err()}
}

// endedError reads as its cause alone.
type endedError struct {
	error
	ended error
}

func (e endedError) Unwrap() []error { return []error{e.error, e.ended} }

// IMDSRefusal marks err for another attempt only if IMDS documents the answer's status as one that passes.
func IMDSRefusal(resp *http.Response, err error) error {
	switch code := resp.StatusCode; {
	case code == http.StatusNotFound, code == http.StatusRequestTimeout, code == http.StatusGone,
		code == http.StatusTooManyRequests, code >= http.StatusInternalServerError:
		return retry.After(retry.Asked(resp.Header), err)
	}
	return retry.Stop(err)
}
