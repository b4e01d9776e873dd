// Package store is the one record of a node: which paths the agent has changed and what was there
// before, the revisions that it can return to, and what the latest run was given.
package store

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"

	"azure-node-agent/agent/host"
)

// format changes only with a migration from every earlier one.
const format = 2

// The names in the state folder.
const (
	indexName   = "state.json"
	historyName = "revisions.json"
	originals   = "backups"
	edits       = "edits"
	setAside    = "undo"
	actions     = "actions"
)

var private = host.Attributes{Mode: 0o600}

// Record is what cannot be learned by looking at the node. It is not safe for concurrent use.
type Record struct {
	Index
	History
	// Notices say what was found damaged.
	Notices []string

	node           host.Host
	index, history document
}

// Open reads the record, and migrates or rebuilds it if need be. It refuses a newer agent's. A
// caller that does not hold the lock gives it an overlay. The record is never nil.
func Open(node host.Host) (*Record, error) {
	r := &Record{Index: newIndex(), node: node}
	r.index, r.history = document{node: node, path: r.path(indexName)}, document{node: node, path: r.path(historyName)}
	version, err := r.index.version()
	if err != nil {
		return r, err
	}
	if version == 1 || version == 0 && !r.exists(r.index.mirror()) && r.exists(r.path(formatOneHistory)) {
		err = r.migrate()
	} else {
		err = r.read()
	}
	if err == nil {
		err = r.mergeAliases()
	}
	return r, host.DiskFault(err)
}

// Read is Open for a caller that changes nothing, and so need not wait for a run.
func Read(node host.Host) (*Record, error) {
	node.Files = host.NewOverlay(node.Layout, node.Files)
	return Open(node)
}

func (r *Record) read() error {
	history, historyErr := r.history.read(&r.History)
	index, err := r.index.read(&r.Index)
	if err = errors.Join(historyErr, err); err != nil {
		return err
	}
	switch {
	case history == mirrored:
		r.notice(r.history.path + " is corrupt, so its second copy is used")
	case history == lost || history == absent && len(r.Files) > 0:
		r.notice(r.history.path + " is corrupt, so the earlier revisions are lost; the next run starts a new list")
	}
	switch {
	case index == mirrored:
		r.notice(r.index.path + " is corrupt, so its second copy is used")
	case index == lost || index == absent && (r.Current() != nil || r.exists(r.path(originals))):
		r.rebuildIndex()
	default:
		return nil
	}
	return r.keepCorruptIndex()
}

// Establish comes before a node's first change. It makes the index and then the folder of originals, so that
// a record whose documents have all been deleted does not pass for that of a new node.
func (r *Record) Establish() error {
	if r.exists(r.path(originals)) {
		return nil
	}
	r.index.onDisk = nil
	if err := r.SaveIndex(); err != nil {
		return err
	}
	return host.DiskFault(r.node.MakeDirs(r.path(originals), 0o700))
}

// SaveIndex writes the index, if it has changed.
func (r *Record) SaveIndex() error { return host.DiskFault(r.index.write(r.Index)) }

// SaveHistory writes the history, if it has changed.
func (r *Record) SaveHistory() error { return host.DiskFault(r.history.write(r.History)) }

// Paths are the files that change when the record does.
func Paths(layout host.Layout) []string {
	return []string{layout.Join(layout.Paths.StateDir, indexName), layout.Join(layout.Paths.StateDir, historyName)}
}

// MakeDir makes sure that the state folder exists, and that only root may enter it.
func MakeDir(node host.Host) error {
	dir, rootOnly := node.Paths.StateDir, host.Attributes{Mode: 0o700}
	info, err := node.Files.Stat(dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = node.MakeDirs(node.Dir(dir), 0o755)
	}
	if err == nil && (!info.IsDir || info.Attributes != node.Files.Stored(rootOnly)) {
		err = node.Files.Mkdir(dir, rootOnly)
	}
	return host.DiskFault(err)
}

// Digest identifies content.
func Digest(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

func (r *Record) path(names ...string) string {
	return r.node.Join(append([]string{r.node.Paths.StateDir}, names...)...)
}

func (r *Record) exists(path string) bool { return r.node.View().Exists(path) }

func (r *Record) notice(text string) { r.Notices = append(r.Notices, text) }
