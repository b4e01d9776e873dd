package host

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync"
)

// Overlay keeps changes in memory and reads everything else from below. A dry run uses one, so
// that each step sees what the earlier ones would have written.
type Overlay struct {
	layout Layout
	below  Files

	mu sync.Mutex
	// A nil entry is a removed path.
	entries map[string]*overlayEntry
}

type overlayEntry struct {
	info    Info
	content []byte
}

// NewOverlay returns an overlay that never changes below.
func NewOverlay(layout Layout, below Files) *Overlay {
	return &Overlay{layout: layout, below: below, entries: map[string]*overlayEntry{}}
}

// ReadFile implements FileReader.
func (o *Overlay) ReadFile(path string) ([]byte, error) {
	entry, changed := o.get(path)
	switch {
	case !changed:
		return o.below.ReadFile(path)
	case entry == nil:
		return nil, &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
	case entry.info.Link == "":
		return slices.Clone(entry.content), nil
	case o.layout.IsAbs(entry.info.Link):
		return o.below.ReadFile(entry.info.Link)
	}
	return o.below.ReadFile(o.layout.Join(o.layout.Dir(path), entry.info.Link))
}

// Stat implements FileReader.
func (o *Overlay) Stat(path string) (Info, error) {
	entry, changed := o.get(path)
	switch {
	case !changed:
		return o.below.Stat(path)
	case entry == nil:
		return Info{}, &fs.PathError{Op: "stat", Path: path, Err: fs.ErrNotExist}
	}
	return entry.info, nil
}

// ReadDir implements FileReader.
func (o *Overlay) ReadDir(dir string) ([]string, error) {
	if _, err := o.Stat(dir); err != nil {
		return nil, err
	}
	names, err := o.below.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for path, entry := range o.entries {
		if path == dir || o.layout.Dir(path) != dir {
			continue
		}
		name := strings.TrimLeft(strings.TrimPrefix(path, dir), `/\`)
		names = slices.DeleteFunc(names, func(other string) bool { return other == name })
		if entry != nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}

// Locate implements FileReader. What it names is the file below.
func (o *Overlay) Locate(path string) string { return o.below.Locate(path) }

// Stored implements Files.
func (o *Overlay) Stored(attributes Attributes) Attributes { return o.below.Stored(attributes) }

// WriteFile implements Files.
func (o *Overlay) WriteFile(path string, content []byte, attributes Attributes) error {
	return o.set(path, &overlayEntry{info: Info{Attributes: o.Stored(attributes)}, content: slices.Clone(content)})
}

// WriteVolatile implements Files.
func (o *Overlay) WriteVolatile(path string, content []byte, attributes Attributes) error {
	return o.WriteFile(path, content, attributes)
}

// Symlink implements Files.
func (o *Overlay) Symlink(path, target string) error {
	return o.set(path, &overlayEntry{info: Info{Link: target}})
}

// Mkdir implements Files.
func (o *Overlay) Mkdir(path string, attributes Attributes) error {
	return o.set(path, &overlayEntry{info: Info{Attributes: o.Stored(attributes), IsDir: true}})
}

// Remove implements Files.
func (o *Overlay) Remove(path string) error { return o.set(path, nil) }

func (o *Overlay) get(path string) (entry *overlayEntry, changed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	entry, changed = o.entries[path]
	return entry, changed
}

func (o *Overlay) set(path string, entry *overlayEntry) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.entries[path] = entry
	return nil
}
