package store

import (
	"bytes"
	"maps"
	"slices"

	"azure-node-agent/agent/host"
)

// mergeAliases leaves one entry for a file that a link has given two names. The original is that
// of the name which came first, since the other found the agent's own file there.
func (r *Record) mergeAliases() error {
	named, realPath := map[string]string{}, r.node.ParentResolver()
	for _, name := range slices.Sorted(maps.Keys(r.Files)) {
		key := r.node.Key(realPath(name))
		first := named[key]
		if named[key] = name; first == "" {
			continue
		}
		second := name
		if content, err := r.node.Files.ReadFile(r.Original(first)); err == nil && r.Files[second].Wrote(content) {
			first, second = second, first
		}
		if original := r.Original(second); original != "" {
			if _, err := r.KeepEdit(r.Files[second], original); err != nil {
				return err
			}
		}
		r.Files[first].Digests, named[key] = append(r.Files[first].Digests, r.Files[second].Digests...), first
		delete(r.Files, second)
		if err := r.SaveIndex(); err != nil {
			return err
		}
		if err := r.DropOriginal(second); err != nil {
			return err
		}
	}
	return nil
}

// rebuildIndex goes by the history and the originals. Every restart may have been pending.
func (r *Record) rebuildIndex() {
	r.Index = newIndex()
	r.Incomplete = r.Underway || r.Current() == nil
	r.notice(r.index.path + " is corrupt, and is rebuilt; services restart once")
	for _, copied := range r.node.Walk(r.path(originals)) {
		if path := r.copiedFrom(originals, copied); !host.IsTemporary(path) {
			// Unless the history knows better, the file may hold a secret.
			r.Files[path] = &File{Path: path, Secret: true}
		}
	}
	realPath := r.node.ParentResolver()
	for step, wanted := range r.Desired().Files() {
		path := wanted.Path
		if r.Files[path] == nil {
			path = realPath(path)
		}
		if wanted.Keep && r.Files[path] == nil {
			continue
		}
		r.Files[path] = &File{}
		r.Files[path].Describe(step, *wanted, wanted.Content)
		// A change that was under way may have put a secret there.
		r.Files[path].Secret = wanted.IsSecret() || r.Incomplete
		r.NeedRestart(wanted.Path, wanted.Restarts)
	}
}

// keepCorruptIndex makes a copy for whoever looks into the damage, unless that would keep a secret.
func (r *Record) keepCorruptIndex() error {
	if content, _ := r.node.Files.ReadFile(r.index.path); content != nil && !bytes.Contains(content, []byte(`"writing"`)) {
		return r.node.Files.WriteFile(r.index.path+".corrupt", content, private)
	}
	return nil
}
