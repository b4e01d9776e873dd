package host

import (
	"io/fs"
	"slices"
	"sync"
)

// Overlay keeps changes in memory and reads everything else from below. A dry run uses one, so
// that each step sees what the earlier ones would have written, through links too.
type Overlay struct {
	layout Layout
	// below is nil for a file system that starts empty.
	below Files

	mu sync.Mutex
	// entries has the changes by real folder and name. A nil entry is a removed path.
	entries map[string]map[string]*overlayEntry
	// realDirs has the folders that have been resolved since a link last changed.
	realDirs sync.Map
}

type overlayEntry struct {
	name    string
	info    Info
	content []byte
}

// NewOverlay returns an overlay that never changes below.
func NewOverlay(layout Layout, below Files) *Overlay {
	return &Overlay{layout: layout, below: below, entries: map[string]map[string]*overlayEntry{}}
}

// Blank returns a file system with nothing on it. It stands for a node of another OS, about which
// this machine's files say nothing.
func Blank(layout Layout) Files { return NewOverlay(layout, nil) }

func missing(operation, path string) error {
	return &fs.PathError{Op: operation, Path: path, Err: fs.ErrNotExist}
}

// ReadFile implements FileReader.
func (o *Overlay) ReadFile(path string) ([]byte, error) {
	resolved, _ := o.resolve(path)
	entry, changed := o.get(resolved)
	switch {
	case !changed:
		return o.below.ReadFile(o.spelledBelow(path, resolved))
	case entry == nil:
		return nil, missing("open", path)
	}
	return slices.Clone(entry.content), nil
}

// Stat implements FileReader.
func (o *Overlay) Stat(path string) (info Info, err error) {
	resolved, link := o.resolve(path)
	entry, changed := o.get(resolved)
	switch {
	case !changed:
		info, err = o.below.Stat(o.spelledBelow(path, resolved))
	case entry == nil:
		err = missing("stat", path)
	default:
		info = entry.info
	}
	if info.Link = link; link != "" && IsMissing(err) {
		return info, nil
	}
	return info, err
}

// ReadDir implements FileReader.
func (o *Overlay) ReadDir(dir string) (names []string, err error) {
	if _, err := o.Stat(dir); err != nil {
		return nil, err
	}
	if o.below != nil {
		if names, err = o.below.ReadDir(dir); err != nil && !IsMissing(err) {
			return nil, err
		}
	}
	dir, _ = o.resolve(dir)
	key := o.layout.Key(dir)
	o.mu.Lock()
	defer o.mu.Unlock()
	names = slices.DeleteFunc(names, func(name string) bool {
		_, changed := o.entries[key][o.layout.Key(name)]
		return changed
	})
	for _, entry := range o.entries[key] {
		if entry != nil && entry.name != "/" {
			names = append(names, entry.name)
		}
	}
	slices.Sort(names)
	return names, nil
}

// Locate implements FileReader. What it names is the file below.
func (o *Overlay) Locate(path string) string {
	if o.below == nil {
		return path
	}
	return o.below.Locate(path)
}

// Stored implements Files.
func (o *Overlay) Stored(attributes Attributes) Attributes {
	if o.below == nil {
		return attributes
	}
	return o.below.Stored(attributes)
}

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

// Copy implements Files.
func (o *Overlay) Copy(from, to string) error {
	info, err := o.Stat(from)
	entry := &overlayEntry{info: info}
	if err == nil && info.Link == "" {
		entry.content, err = o.ReadFile(from)
	}
	if err != nil {
		return err
	}
	return o.set(to, entry)
}

// Readlink implements Files.
func (o *Overlay) Readlink(path string) string { return o.readlink(o.resolveParent(path)) }

// Mkdir implements Files.
func (o *Overlay) Mkdir(path string, attributes Attributes) error {
	path, _ = o.resolve(path)
	return o.set(path, &overlayEntry{info: Info{Attributes: o.Stored(attributes), IsDir: true}})
}

// Remove implements Files.
func (o *Overlay) Remove(path string) error { return o.set(path, nil) }

// resolve also returns the target of a link in the last element.
func (o *Overlay) resolve(path string) (resolved, link string) {
	resolved = o.resolveParent(path)
	if link = o.readlink(resolved); link != "" {
		resolved = resolve(o.layout, o.readlink, resolved, new(mostLinks))
	}
	return resolved, link
}

func (o *Overlay) resolveParent(path string) string {
	path = o.layout.Join(path)
	dir := o.layout.Dir(path)
	resolved, known := o.realDirs.Load(dir)
	if !known {
		resolved = resolve(o.layout, o.readlink, dir, new(mostLinks))
		o.realDirs.Store(dir, resolved)
	}
	return o.layout.inside(resolved.(string), path)
}

// spelledBelow is the path to ask below about, which knows nothing of a link that was made here. Where it can,
// it leaves a link to below: the targets of those in /proc are no paths.
func (o *Overlay) spelledBelow(path, resolved string) string {
	if _, changed := o.get(o.resolveParent(path)); changed {
		return resolved
	}
	return path
}

// readlink and get take a path whose folder is real.
func (o *Overlay) readlink(path string) string {
	switch entry, changed := o.get(path); {
	case !changed:
		return o.below.Readlink(path)
	case entry != nil:
		return entry.info.Link
	}
	return ""
}

func (o *Overlay) get(path string) (entry *overlayEntry, changed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	entry, changed = o.entries[o.layout.Key(o.layout.Dir(path))][o.layout.Key(o.layout.base(path))]
	return entry, changed || o.below == nil
}

func (o *Overlay) set(path string, entry *overlayEntry) error {
	path = o.resolveParent(path)
	if o.readlink(path) != "" || entry != nil && entry.info.Link != "" {
		defer o.realDirs.Clear()
	}
	dir, name := o.layout.Key(o.layout.Dir(path)), o.layout.base(path)
	if entry != nil {
		entry.name = name
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.entries[dir] == nil {
		o.entries[dir] = map[string]*overlayEntry{}
	}
	o.entries[dir][o.layout.Key(name)] = entry
	return nil
}
