package daemon

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/fsnotify/fsnotify"
	"github.com/sirupsen/logrus"
	"k8s.io/apimachinery/pkg/util/sets"

	"azure-node-agent/agent/host"
)

// watcher signals when any of a set of paths may have changed, whether or not they exist.
// It watches folders, because a save by rename loses a watch on the file.
type watcher struct {
	// changed holds at most one signal, so a burst costs one check.
	changed chan struct{}
	events  *fsnotify.Watcher
	log     logrus.FieldLogger
	// withContents makes a change inside a listed folder count too.
	withContents bool

	mu    sync.Mutex
	paths []string
	// relevant holds the paths and their ancestors, and is true where the contents count.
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

// An event spells a path as the disk does, whichever spelling was asked for.
var pathKey = host.Local().Key

func (w *watcher) forward() {
	for {
		select {
		case event, open := <-w.events.Events:
			if !open {
				return
			}
			name := filepath.Clean(event.Name)
			w.mu.Lock()
			_, relevant := w.relevant[pathKey(name)]
			relevant = relevant || w.relevant[pathKey(filepath.Dir(name))]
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
	// A folder has one watch however many names it has, so only real names are used.
	realNames := map[string]string{}
	var add func(path string) string
	add = func(path string) string {
		if resolved, known := realNames[path]; known || filepath.Dir(path) == path {
			return cmp.Or(resolved, path)
		}
		parent := add(filepath.Dir(path))
		name := filepath.Join(parent, filepath.Base(path))
		folders, realNames[path] = append(folders, parent), name
		if _, listed := relevant[pathKey(name)]; !listed {
			relevant[pathKey(name)] = false
		}
		if target, err := os.Readlink(name); err == nil {
			if !filepath.IsAbs(target) {
				target = filepath.Join(parent, target)
			}
			realNames[path] = add(filepath.Clean(target))
		}
		return realNames[path]
	}
	for _, path := range paths {
		if resolved := add(path); w.withContents {
			folders, relevant[pathKey(resolved)] = append(folders, resolved), true
		}
	}
	// Sorted, a folder comes before those in it.
	slices.Sort(folders)
	folders = slices.Compact(folders)
	w.mu.Lock()
	w.paths, w.relevant = paths, relevant
	w.mu.Unlock()

	for _, name := range w.events.WatchList() {
		if !slices.Contains(folders, name) {
			_ = w.events.Remove(name)
		}
	}
	for _, name := range folders {
		if info, err := os.Stat(name); err != nil || !info.IsDir() {
			continue
		}
		err := w.events.Add(name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fsnotify.ErrClosed) {
			w.log.Warnf("cannot watch %s, so changes there are seen only at a resync: %v", name, err)
		}
	}
}

func (w *watcher) watched() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.paths
}

// watches reports whether all the paths are in the set already.
func (w *watcher) watches(paths []string) bool { return sets.New(w.watched()...).HasAll(paths...) }
