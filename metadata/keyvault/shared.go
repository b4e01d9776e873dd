package keyvault

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"azure-node-agent/agent/retry"
	"azure-node-agent/metadata/internal/request"
)

// shared is a value that many callers want and one fetches, with retries. A
// permanent failure is shared too. If the fetcher's context ends, the next
// caller takes over.
type shared[T any] struct {
	schedule retry.Schedule
	// stale, if set, says when a value must be fetched again.
	stale func(T) bool

	// turn is a lock that a context can give up on. It guards the fields below.
	turn    chan struct{}
	settled bool
	value   T
	err     error

	// lastFailure lets a caller that ran out of time waiting say why.
	lastFailure atomic.Pointer[error]
}

func newShared[T any](first, longest time.Duration, onRetry func(error, time.Duration)) *shared[T] {
	schedule := retry.Schedule{First: first, Longest: longest, OnRetry: onRetry}
	return &shared[T]{schedule: schedule, turn: make(chan struct{}, 1)}
}

func (s *shared[T]) get(ctx context.Context, attempt func(context.Context) (T, error)) (T, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		if last := s.lastFailure.Load(); last != nil {
			err = fmt.Errorf("%w; gave up: %w", *last, err)
		}
		return *new(T), err
	}
	if !s.settled || (s.err == nil && s.stale != nil && s.stale(s.value)) {
		noting := retry.Notify(ctx, func(cause error) { s.lastFailure.Store(&cause) })
		s.value, s.err = request.Retry(noting, s.schedule, attempt)
		s.settled = s.err == nil || ctx.Err() == nil || !errors.Is(s.err, ctx.Err())
		if s.err == nil {
			s.lastFailure.Store(nil)
		}
	}
	return s.value, s.err
}
