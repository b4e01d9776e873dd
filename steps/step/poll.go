package step

import (
	"context"
	"time"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/retry"
)

// KeepTrying polls, from milliseconds up, and says now and then what it waits for.
func KeepTrying(
	ctx context.Context, log logrus.FieldLogger, what string, timeout time.Duration, try func(context.Context) error,
) error {
	nextNote := time.Now().Add(10 * time.Second)
	schedule := retry.Schedule{First: 10 * time.Millisecond, Longest: 400 * time.Millisecond, Timeout: timeout}
	schedule.OnRetry = func(cause error, _ time.Duration) {
		if time.Now().After(nextNote) {
			nextNote = time.Now().Add(30 * time.Second)
			log.Infof("waiting for %s: %v", what, cause)
		}
	}
	return retry.Do(ctx, schedule, try)
}
