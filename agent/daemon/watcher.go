package daemon

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/fsnotify/fsnotify"
	"github.com/sirupsen/logrus"
)

// watcher signals when any of a set of paths may have changed, whether or not they exist.
// It watches folders, because a save by rename loses a watch on the file.
type watcher struct {
	// changed holds at most one signal, so a burst costs one check.
	changed chan struct{}
	events  *fsnotify.Watcher
	log     logrus.FieldLogger

	mu sync.Mutex
	// relevant holds the paths and their ancestors, and is true for the paths themselves.
	relevant map[string]bool
}

func newWatcher(ctx context.Context, log logrus.FieldLogger) (*watcher, error) {
	events, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	w := &watcher{changed: make(chan struct{}, 1), events: events, log: log}
	context.AfterFunc(ctx, func() { _ = events.Close() })
	go w.forward()
	return w, nil
}

func (w *watcher) signal() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

func (w *watcher) forward() {
	for {
		select {
		case event, open := <-w.events.Events:
			if !open {
				return
			}
			name := filepath.Clean(event.Name)
			w.mu.Lock()
			_, relevant := w.relevant[name]
			relevant = relevant || w.relevant[filepath.Dir(name)]
			w.mu.Unlock()
			if relevant {
				w.signal()
			}
		case _, open := <-w.events.Errors:
			if !open {
				return
			}
			// After an overflow anything may have changed.
			w.signal()
		}
	}
}

// watch replaces the set. Call it before each look at the files: a deleted folder drops its watch.
// Every ancestor is watched, from the top down, so no folder can come or go unseen.
func (w *watcher) watch(paths []string) {
	relevant := map[string]bool{}
	var folders []string
	var addFolder func(string)
	addFolder = func(dir string) {
		if _, known := relevant[dir]; known {
			return
		}
		if relevant[dir] = false; filepath.Dir(dir) != dir {
			addFolder(filepath.Dir(dir))
		}
		folders = append(folders, dir)
	}
	for _, path := range paths {
		target, err := filepath.EvalSymlinks(path)
		if err != nil {
			target = path
		}
		for _, name := range []string{path, target} {
			addFolder(name)
			relevant[name] = true
		}
	}
	w.mu.Lock()
	w.relevant = relevant
	w.mu.Unlock()

	for _, name := range w.events.WatchList() {
		if _, wanted := relevant[name]; !wanted {
			_ = w.events.Remove(name)
		}
	}
	for _, name := range folders {
		if !isFolder(name) {
			continue
		}
		if err := w.events.Add(name); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fsnotify.ErrClosed) {
			w.log.Warnf("cannot watch %s, so changes there are seen only at a resync: %v", name, err)
		}
	}
}

// watches reports whether all the paths are in the set already.
func (w *watcher) watches(paths []string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !slices.ContainsFunc(paths, func(path string) bool { return !w.relevant[path] })
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
