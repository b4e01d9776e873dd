package retry_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"azure-node-agent/agent/retry"
)

var (
	errBusy  = errors.New("busy")
	schedule = retry.Schedule{First: time.Second, Longest: 4 * time.Second, Timeout: time.Minute}
)

func TestHowALoopEnds(t *testing.T) {
	errFatal := errors.New("fatal")
	for name, c := range map[string]struct {
		second   func(context.Context) error
		want     error
		from, to time.Duration
	}{
		"success":  {func(context.Context) error { return retry.Stop(nil) }, nil, time.Second / 2, 2 * time.Second},
		"stop":     {func(context.Context) error { return retry.Stop(errFatal) }, errFatal, 0, 2 * time.Second},
		"deadline": {func(context.Context) error { return errFatal }, errFatal, time.Minute, time.Minute},
		"asked":    {func(context.Context) error { return retry.After(time.Hour, errFatal) }, errFatal, 0, time.Minute},
		"hang":     {func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }, errBusy, 0, time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			start, attempts := time.Now(), 0
			last, err := retry.Value(t.Context(), schedule, func(ctx context.Context) (int, error) {
				if attempts++; attempts == 1 {
					return attempts, errBusy
				}
				return attempts, c.second(ctx)
			})
			if took := time.Since(start); !errors.Is(err, c.want) || last != attempts || took < c.from || took > c.to {
				t.Errorf("%s: got %d, %v after %s", name, last, err, took)
			}
		})
	}
}

func TestListenersHearEveryCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var heard []string
		ctx := retry.Notify(t.Context(), func(cause error) { heard = append(heard, "outer "+cause.Error()) })
		ctx = retry.Notify(ctx, func(cause error) { heard = append(heard, "inner "+cause.Error()) })
		start, attempts := time.Now(), 0
		err := retry.Do(ctx, schedule, func(context.Context) error {
			if attempts++; attempts > 2 {
				return nil
			}
			return retry.After(10*time.Second, fmt.Errorf("%d", attempts))
		})
		if err != nil || !slices.Equal(heard, []string{"inner 1", "outer 1", "inner 2", "outer 2"}) {
			t.Errorf("got %v, and heard %q", err, heard)
		}
		if took := time.Since(start); took < 20*time.Second || took > 30*time.Second {
			t.Errorf("two pauses of 10s took %s", took)
		}
	})
}

func TestAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := func(d time.Duration) string { return time.Now().Add(d).UTC().Format(http.TimeFormat) }
		for value, want := range map[string]time.Duration{
			"": 0, "soon": 0, "-1": 0, in(-time.Hour): 0,
			"7": 7 * time.Second, in(time.Minute): time.Minute, "4000000000": 24 * time.Hour,
		} {
			if got := retry.Asked(http.Header{"Retry-After": {value}}); got != want {
				t.Errorf("%q: got %s, want %s", value, got, want)
			}
		}
	})
}
