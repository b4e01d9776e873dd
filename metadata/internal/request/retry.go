// Package request holds what the IMDS and Key Vault clients share: a proxy-free transport and the wording of
// failed requests.
package request

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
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

// Refusal is an answer of IMDS other than 200.
type Refusal struct {
	Code           int      `json:"-"`
	Reason         string   `json:"error"`
	Description    string   `json:"error_description"`
	NewestVersions []string `json:"newest-versions"`
}

func (r Refusal) Error() string { return Status(r.Code, cmp.Or(r.Description, r.Reason)) }

// AskIMDS is Send for an attempt of Retry. It has a failure put into words, and stops the retries unless IMDS
// documents that one as passing.
func AskIMDS(
	transport http.RoundTripper, req *http.Request, timeout time.Duration, word func(error) error,
) (*http.Response, []byte, error) {
	resp, body, err := Send(transport, req, timeout)
	switch {
	case errors.Is(err, ErrTooLarge):
		return nil, nil, retry.Stop(word(err))
	case err != nil:
		return nil, nil, word(err)
	case resp.StatusCode == http.StatusOK:
		return resp, body, nil
	}
	refusal := Refusal{Code: resp.StatusCode}
	_ = json.Unmarshal(body, &refusal) // Any other body explains nothing.
	passing := []int{http.StatusNotFound, http.StatusRequestTimeout, http.StatusGone, http.StatusTooManyRequests}
	if slices.Contains(passing, refusal.Code) || refusal.Code >= http.StatusInternalServerError {
		return nil, nil, retry.After(retry.Asked(resp.Header), word(refusal))
	}
	return nil, nil, retry.Stop(word(refusal))
}
