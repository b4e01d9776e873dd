package host

import (
	"errors"
	"io/fs"
	"path"
	"slices"
)

// The kernel's own limit on the links in one path.
const mostLinks = 40

// Resolve returns the path with no link in it. What does not exist is left as it is.
func (h Host) Resolve(path string) string {
	return resolve(h.Layout, h.Files.Readlink, path, new(mostLinks))
}

// ResolveParent is Resolve, except that a link in the last element stays.
func (h Host) ResolveParent(path string) string { return h.ParentResolver()(path) }

// ParentResolver returns a ResolveParent for many paths, which looks at each folder only once.
func (h Host) ParentResolver() func(path string) string {
	realDirs := map[string]string{}
	return func(path string) string {
		dir := h.Dir(path)
		if realDirs[dir] == "" {
			realDirs[dir] = h.Resolve(dir)
		}
		return h.inside(realDirs[dir], path)
	}
}

func resolve(layout Layout, readlink func(string) string, name string, linksLeft *int) string {
	if layout.Dir(name) == name {
		return name
	}
	dir := resolve(layout, readlink, layout.Dir(name), linksLeft)
	name = layout.inside(dir, name)
	target := readlink(name)
	if target == "" || *linksLeft == 0 {
		return name
	}
	if *linksLeft--; !layout.IsAbs(target) {
		target = layout.Join(dir, target)
	}
	return resolve(layout, readlink, layout.Join(target), linksLeft)
}

func (l Layout) base(name string) string { return path.Base(l.toSlash(name)) }

// inside puts the last element of name in dir.
func (l Layout) inside(dir, name string) string {
	if l.Dir(name) == name {
		return name
	}
	return l.Join(dir, l.base(name))
}

// MissingDirs returns dir and its parents, deepest first, as far as they do not exist.
func (h Host) MissingDirs(dir string) (missing []string) {
	for !slices.Contains(missing, dir) {
		if _, err := h.Files.Stat(dir); !IsMissing(err) {
			break
		}
		missing, dir = append(missing, dir), h.Dir(dir)
	}
	return missing
}

// MakeDirs creates dir and its missing parents, all with the mode.
func (h Host) MakeDirs(dir string, mode fs.FileMode) error {
	for _, name := range slices.Backward(h.MissingDirs(dir)) {
		if err := h.Files.Mkdir(name, Attributes{Mode: mode}); err != nil {
			return err
		}
	}
	return nil
}

// Walk returns the files and links at or below path, and follows no link.
func (h Host) Walk(path string) (paths []string) {
	info, err := h.Files.Stat(path)
	if err != nil {
		return nil
	} else if !info.IsDir || info.Link != "" {
		return []string{path}
	}
	names, _ := h.Files.ReadDir(path)
	for _, name := range names {
		paths = append(paths, h.Walk(h.Join(path, name))...)
	}
	return paths
}

// RemoveAll removes path and all that is below it, and follows no link.
func (h Host) RemoveAll(path string) (err error) {
	if info, _ := h.Files.Stat(path); info.IsDir && info.Link == "" {
		names, _ := h.Files.ReadDir(path)
		for _, name := range names {
			err = errors.Join(err, h.RemoveAll(h.Join(path, name)))
		}
	}
	if err != nil {
		return err
	}
	return h.Files.Remove(path)
}
