package store

import (
	"bytes"
	"strings"

	"azure-node-agent/agent/host"
)

// copyOf puts a path of the node's below one of the record's folders.
func (r *Record) copyOf(folder, path string) string {
	return r.path(folder, strings.Replace(path, `:\`, `\`, 1))
}

func (r *Record) copiedFrom(folder, copied string) string {
	path := strings.TrimPrefix(copied, r.path(folder))
	if r.node.OS == host.Windows {
		return path[1:2] + ":" + path[2:]
	}
	return path
}

// copy describes itself: it has the file's own mode, owner and attributes, or is the same link.
// If nothing is at the path, there is no copy afterwards.
func (r *Record) copy(folder, path string) error {
	to := r.copyOf(folder, path)
	if !r.exists(path) {
		return r.drop(to)
	}
	err := r.node.MakeDirs(r.node.Dir(to), 0o700)
	if info, _ := r.node.Files.Stat(to); err == nil && info.IsDir && len(r.node.Walk(to)) == 0 {
		err = r.node.RemoveAll(to)
	}
	if err == nil {
		err = r.node.Files.Copy(path, to)
	}
	return host.DiskFault(err)
}

// Original returns where the file that the agent replaced is kept, or "" if there was none.
func (r *Record) Original(path string) string { return r.ifExists(r.copyOf(originals, path)) }

// IsOriginal reports whether the file from before the agent is in its place.
func (r *Record) IsOriginal(path string) bool {
	copied, link := r.Original(path), r.node.Files.Readlink(path)
	if copied == "" || r.node.Files.Readlink(copied) != link {
		return false
	}
	kept, _ := r.readRegular(copied)
	now, isFile := r.readRegular(path)
	return link != "" || isFile && bytes.Equal(kept, now)
}

// readRegular does not wait on a pipe.
func (r *Record) readRegular(path string) (content []byte, ok bool) {
	if info, err := r.node.Files.Stat(path); err != nil || info.Special {
		return nil, false
	}
	content, err := r.node.Files.ReadFile(path)
	return content, err == nil
}

// KeepOriginal keeps what is at the path now as what was there before the agent.
func (r *Record) KeepOriginal(path string) error { return r.copy(originals, path) }

// DropOriginal is for a file that has left the index.
func (r *Record) DropOriginal(path string) error { return r.drop(r.copyOf(originals, path)) }

func (r *Record) drop(copied string) error {
	if r.ifExists(copied) == "" {
		copied = r.node.Temporary(copied)
	}
	return host.DiskFault(r.node.Files.Remove(copied))
}

// SetAside keeps the file as it is now, or the fact that there is none, until the change has ended.
func (r *Record) SetAside(path string, restarts []string) error {
	if _, done := r.Undo.Files[path]; done {
		return nil
	}
	if err := r.copy(setAside, path); err != nil {
		return err
	}
	if r.Undo.Files == nil {
		r.Undo.Files = map[string][]string{}
	}
	r.Undo.Files[path] = restarts
	return nil
}

// Aside returns where a file that was set aside is kept, or "" if there was none.
func (r *Record) Aside(path string) string { return r.ifExists(r.copyOf(setAside, path)) }

func (r *Record) ifExists(path string) string {
	if info, err := r.node.Files.Stat(path); err == nil && !info.IsDir || r.node.Files.Readlink(path) != "" {
		return path
	}
	return ""
}
