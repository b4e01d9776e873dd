package cse

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/retry"
)

// A look reads a dozen small files, and the node's start waits for it, so it is repeated often.
var lookAgain = retry.Schedule{First: 10 * time.Millisecond, Longest: 50 * time.Millisecond}

// await looks at the node until every file is whole, and returns the look that found them so.
func await(ctx context.Context, log logrus.FieldLogger, look func() *files) (*files, error) {
	announced := map[string]bool{}
	seen, err := retry.Value(ctx, lookAgain, func(context.Context) (*files, error) {
		seen := look()
		if len(seen.pending) == 0 {
			return seen, nil
		}
		first := seen.pending[0]
		if !announced[first.path] {
			announced[first.path] = true
			log.Infof("waiting for cloud-init: %s", first)
		}
		return seen, errors.New(first.String())
	})
	if err != nil {
		return nil, gaveUp(ctx, seen.pending)
	}
	return seen, nil
}

func gaveUp(ctx context.Context, pending []unfinished) error {
	var states []string
	for _, file := range pending {
		states = append(states, file.String())
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return fault.New(fault.Interrupted, "interrupted while waiting for cloud-init: %s", strings.Join(states, "; "))
	}
	code := fault.FileWait
	if pending[0].path == etcdSetupPath {
		// The script has a code of its own for this file.
		code = fault.EtcdConfig
	}
	return fault.New(code, "timed out waiting for cloud-init: %s", strings.Join(states, "; ")).
		Fix("see `cloud-init status --long` and /var/log/cloud-init.log, or allow longer with --timeout")
}
