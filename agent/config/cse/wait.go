package cse

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"
	"github.com/sirupsen/logrus"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
)

// recheck covers what inotify does not report: a mount over a folder, a link's target, or a
// machine that has run out of watches.
var recheck = time.Second

// await looks at the node until every file is whole, and returns the look that found them so.
func await(ctx context.Context, node host.View, log logrus.FieldLogger, look func() *files) (*files, error) {
	seen := look()
	if len(seen.pending) == 0 {
		return seen, nil
	}
	var events <-chan fsnotify.Event
	var overflows <-chan error
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		log.Warnf("cannot watch for files: %v; looking every %s", err, recheck)
	} else {
		defer watcher.Close()
		events, overflows = watcher.Events, watcher.Errors
	}
	ticker := time.NewTicker(recheck)
	defer ticker.Stop()

	for announced := map[string]bool{}; len(seen.pending) > 0; seen = look() {
		if first := seen.pending[0]; !announced[first.path] {
			announced[first.path] = true
			log.Infof("waiting for cloud-init: %s", first)
		}
		// A file may have changed between the look and a new watch.
		if watcher != nil && watchParents(watcher, node, seen.pending) && ctx.Err() == nil {
			continue
		}
		select {
		case <-events:
		case <-overflows:
		case <-ticker.C:
		case <-ctx.Done():
			return nil, gaveUp(ctx, seen.pending)
		}
	}
	return seen, nil
}

// watchParents watches the nearest existing folder above each file. It reports whether any watch is new.
func watchParents(watcher *fsnotify.Watcher, node host.View, pending []unfinished) bool {
	before := len(watcher.WatchList())
	for _, file := range pending {
		dir := filepath.Dir(node.Files.Locate(file.path))
		for watcher.Add(dir) != nil && dir != filepath.Dir(dir) {
			dir = filepath.Dir(dir)
		}
	}
	return len(watcher.WatchList()) != before
}

func gaveUp(ctx context.Context, pending []unfinished) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return fault.New(fault.Interrupted, "interrupted while waiting for cloud-init: %s", describe(pending))
	}
	code := fault.FileWait
	if pending[0].path == etcdSetupPath {
		// The script has a code of its own for this file.
		code = fault.EtcdConfig
	}
	return fault.New(code, "timed out waiting for cloud-init: %s", describe(pending)).
		Fix("see `cloud-init status --long` and /var/log/cloud-init.log, or allow longer with --timeout")
}

func describe(pending []unfinished) string {
	states := make([]string, len(pending))
	for i, file := range pending {
		states[i] = file.String()
	}
	return strings.Join(states, "; ")
}
