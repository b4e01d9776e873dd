//go:build linux

package record

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"azure-node-agent/test/must"
)

const (
	stateDir = "/var/lib/azure-node-agent"
	editsDir = stateDir + "/edits"
	// inputsDir holds the operator's own config and secrets, and is no part of a tree.
	inputsDir = "/etc/azure-node-agent"
	attribute = "user.label"
)

// entry is what is at a path. The zero value is nothing.
type entry struct {
	Mode fs.FileMode
	// Content is a link's target.
	Content, Attribute string
}

func (e entry) String() string { return fmt.Sprintf("%v %.80q %s", e.Mode, e.Content, e.Attribute) }

func (e entry) exists() bool { return e != entry{} }

var folder = entry{Mode: fs.ModeDir | 0o755}

func link(target string) entry { return entry{Mode: fs.ModeSymlink | 0o777, Content: target} }

// tree has everything below a root, by real path.
type tree map[string]entry

func readTree(root string) tree {
	all, label := tree{}, make([]byte, 64)
	must.Do(filepath.Walk(root, func(located string, info fs.FileInfo, err error) error {
		path := strings.TrimPrefix(located, root)
		if err != nil || path == "" {
			return err
		}
		found := entry{Mode: info.Mode()}
		switch {
		case path == inputsDir:
			return fs.SkipDir
		case info.Mode().IsRegular():
			found.Content = string(must.Value(os.ReadFile(located)))
			size, _ := unix.Getxattr(located, attribute, label)
			found.Attribute = string(label[:max(size, 0)])
		case !info.IsDir():
			found.Content = must.Value(os.Readlink(located))
		}
		all[path] = found
		return nil
	}))
	return all
}

// put replaces whatever is at the path. It reports false if a file is in the place of a parent.
func put(root, path string, e entry) bool {
	path = root + path
	if e.exists() && os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.RemoveAll(path) != nil {
		return false
	}
	switch {
	case e.Mode.IsDir():
		must.Do(os.Mkdir(path, e.Mode))
	case e.Mode&fs.ModeSymlink != 0:
		must.Do(os.Symlink(e.Content, path))
	case e.exists():
		must.Do(os.WriteFile(path, []byte(e.Content), 0o600))
		if e.Attribute != "" {
			// A file system without them leaves this one property unchecked.
			_ = unix.Setxattr(path, attribute, []byte(e.Attribute), 0)
		}
		must.Do(os.Chmod(path, e.Mode))
	}
	return true
}

func (t tree) paths() []string { return slices.Sorted(maps.Keys(t)) }

// holders lists the paths whose content matches.
func (t tree) holders(matches func(content string) bool) (paths []string) {
	for path, found := range t {
		if found.Content != "" && matches(found.Content) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

// copiesOf lists the files and links that have the text. A report's quotation and a temporary file are no copies.
func (t tree) copiesOf(text string) []string {
	all := t.holders(func(content string) bool { return strings.Contains(content, text) })
	return slices.DeleteFunc(all, func(path string) bool {
		return filepath.Dir(path) == stateDir || strings.HasSuffix(path, "-tmp")
	})
}

func within(path, dir string) bool { return path == dir || strings.HasPrefix(path, dir+"/") }

// realPath follows the one link to a folder that every image has.
func realPath(path string) string {
	if within(path, "/lib") {
		return "/usr" + path
	}
	return path
}
