package store

import (
	"bytes"
	"errors"
	"maps"
	"slices"

	"azure-node-agent/agent/host"
)

// Recover removes what a crash has left. A temporary file may hold a secret that is later given up.
func (r *Record) Recover() error {
	written := []string{r.index.path, r.index.mirror(), r.history.path, r.history.mirror()}
	err := r.removeFormatOne()
	if r.Underway || len(r.Notices) > 0 {
		written = slices.AppendSeq(written, maps.Keys(r.Files))
		written = slices.AppendSeq(written, maps.Keys(r.Undo.Files))
		written = append(written, r.HandingOver...)
		err = errors.Join(err, r.dropStrayOriginals())
	}
	for _, path := range written {
		err = errors.Join(err, r.node.Files.Remove(r.node.Temporary(path)))
	}
	if err != nil {
		return host.DiskFault(err)
	}
	return r.Tidy()
}

// dropStrayOriginals is for those that were kept just before their entry was made, or just after it went.
func (r *Record) dropStrayOriginals() error {
	listed := map[string]bool{}
	for path := range r.Files {
		listed[r.node.Key(path)] = true
	}
	for _, copied := range r.node.Walk(r.path(originals)) {
		path := r.copiedFrom(originals, copied)
		if listed[r.node.Key(path)] {
			continue
		}
		if !host.IsTemporary(path) && !r.IsOriginal(path) {
			kept, err := r.KeepEdit(&File{Path: path}, copied)
			if err != nil {
				return err
			}
			r.notice("an earlier version of " + path + " is kept as " + kept)
		}
		if err := r.node.Files.Remove(copied); err != nil {
			return err
		}
	}
	return nil
}

// Tidy removes what only an unfinished change needs.
func (r *Record) Tidy() (err error) {
	if r.Underway {
		return nil
	}
	r.HandingOver = nil
	wanted := r.Desired().ByPath()
	for path, file := range r.Files {
		if file.Writing == nil {
			continue
		}
		// After a kill, a partial run may end the change and leave the file with a secret that the history lacks.
		content, _ := r.readRegular(path)
		if known := wanted[file.Path]; known != nil && bytes.Equal(known.Content, content) {
			file.Writing = nil
		}
	}
	if r.Pending == nil {
		r.Undo = Undo{}
		err = r.node.RemoveAll(r.path(setAside))
	}
	return errors.Join(host.DiskFault(err), r.SaveIndex())
}

// Erase removes the record. It spares the lock, which another run may be waiting for, and the edits.
func (r *Record) Erase() error {
	names, _ := r.node.Files.ReadDir(r.node.Paths.StateDir)
	// The index goes last, and each mirror before its document, so that a crash brings nothing back.
	order := append([]string{historyName + mirrorSuffix, historyName, indexName + mirrorSuffix}, names...)
	for _, name := range order {
		if name == lockName || name == edits || name == indexName {
			continue
		}
		if err := r.node.RemoveAll(r.path(name)); err != nil {
			return host.DiskFault(err)
		}
	}
	return host.DiskFault(r.node.Files.Remove(r.index.path))
}
