package agent

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
)

// Everything in this file runs with r.mu held.

var private = host.Attributes{Mode: 0o600}

func digest(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

// backupPaths returns where the file that the agent first replaced is kept, and where the latest
// edit that it overwrote is.
func (r *run) backupPaths(path string) (original, edited string) {
	below := strings.Replace(path, `:\`, `\`, 1)
	return r.Host.Join(r.Host.Paths.StateDir, "backups", below), r.Host.Join(r.Host.Paths.StateDir, "edits", below)
}

func (r *run) backUp(to string, content []byte) error {
	for _, dir := range slices.Backward(missingDirs(r.Host, r.Host.Dir(to))) {
		if err := makeDirs(r.Host, dir, 0o700); err != nil {
			return err
		}
	}
	return diskError(r.Host.Files.WriteFile(to, content, private))
}

// own records that the step manages the file, after saving whatever someone else put there.
func (r *run) own(file resource.File, step string, now found, sameContent bool) error {
	original, edited := r.backupPaths(file.Path)
	owned, known := r.state.Files[file.Path]
	if owned.Original != nil && !r.Host.View().Exists(original) {
		// A crash came between restoring the original and recording that.
		owned.Original, known = nil, slices.Contains(owned.Digests, digest(now.content))
	}
	var err error
	switch {
	case !known && r.state.recovering && r.Host.View().Exists(original):
		owned.Original = &originalFile{Attributes: private}
	case !known && now.exists && !r.state.recovering:
		owned.Original = &originalFile{Attributes: now.Attributes, Link: now.Link}
		err = r.backUp(original, now.content)
	case now.exists && !sameContent && !slices.Contains(owned.Digests, digest(now.content)):
		err = r.backUp(edited, now.content)
	}
	if err != nil {
		return err
	}
	if !now.exists {
		r.state.noteDirs(missingDirs(r.Host, r.Host.Dir(file.Path)))
	}
	owned.Step, owned.Restarts = step, file.Restarts
	if wanted := digest(file.Content); !slices.Contains(owned.Digests, wanted) {
		// Should the write not happen, the version on disk is still the agent's own.
		owned.Digests = append(slices.DeleteFunc(owned.Digests, func(d string) bool { return d != digest(now.content) }), wanted)
	}
	r.state.Files[file.Path] = owned
	return nil
}

func (r *run) disown(path string) error {
	if err := r.forgetBackups(path); err != nil {
		return err
	}
	delete(r.state.Files, path)
	return nil
}

// forget drops the copies that the plan says must not be kept.
func (r *run) forget(plan resource.Plan) error {
	if plan.NewMachine {
		r.history.clear()
		r.state.Rejected = ""
		clear(r.state.Actions)
	}
	for _, path := range plan.Forget {
		if err := r.forgetBackups(path); err != nil {
			return err
		}
		r.history.forget(path, plan)
	}
	if !plan.NewMachine && len(plan.Forget) == 0 {
		return nil
	}
	return r.history.save()
}

func (r *run) forgetBackups(path string) error {
	if owned, known := r.state.Files[path]; known && owned.Original != nil {
		// Recorded first: an original on record with no backup means "already restored".
		owned.Original = nil
		r.state.Files[path] = owned
		if err := r.state.save(); err != nil {
			return err
		}
	}
	original, edited := r.backupPaths(path)
	return diskError(errors.Join(r.Host.Files.Remove(original), r.Host.Files.Remove(edited)))
}

// prune takes back the files that the step once wrote and that no step has asked for in this run.
func (r *run) prune(report *StepReport) error {
	var unwanted []string
	for path, owned := range r.state.Files {
		if owned.Step == report.Name && r.owners[path] == "" {
			unwanted = append(unwanted, path)
		}
	}
	if len(unwanted) == 0 {
		return nil
	}
	slices.Sort(unwanted)
	removals := make([]removal, len(unwanted))
	for i, path := range unwanted {
		var err error
		if removals[i], err = r.planRemoval(path); err != nil {
			return err
		}
		if removals[i].action != "" {
			r.state.owe(path, r.state.Files[path].Restarts)
		}
	}
	// One write records every owed restart ahead of the changes.
	if err := r.state.save(); err != nil {
		return err
	}
	for i, path := range unwanted {
		if err := r.takeBack(path, removals[i]); err != nil {
			return err
		}
		if action := removals[i].action; action != "" {
			report.Changes = append(report.Changes, Change{Kind: KindFile, Target: path, Action: action})
		}
		delete(r.state.Files, path)
	}
	return nil
}

// removal is what it takes to give up a file.
type removal struct {
	// leave is set if the path is no longer the agent's to touch.
	leave bool
	// action is empty if the path is as it should be already.
	action   string
	original []byte
}

func (r *run) planRemoval(path string) (planned removal, err error) {
	now, err := r.look(path)
	if err != nil || now.IsDir {
		return removal{leave: true}, err
	}
	backup, _ := r.backupPaths(path)
	switch original := r.state.Files[path].Original; {
	case original != nil:
		if planned.original, err = r.Host.Files.ReadFile(backup); errors.Is(err, fs.ErrNotExist) {
			return removal{leave: true}, nil
		}
		if !now.exists || !bytes.Equal(now.content, planned.original) || now.Attributes != original.Attributes {
			planned.action = "restore"
		}
	case now.exists:
		planned.action = "delete"
	}
	return planned, diskError(err)
}

// takeBack removes the file, or restores the one it replaced. It may be repeated after a crash.
func (r *run) takeBack(path string, planned removal) (err error) {
	switch original := r.state.Files[path].Original; {
	case planned.leave:
		return nil
	case original == nil:
		err = r.Host.Files.Remove(path)
	case planned.action != "":
		err = r.restore(path, *original, planned.original)
	}
	if backup, edited := r.backupPaths(path); err == nil {
		err = errors.Join(r.Host.Files.Remove(edited), r.Host.Files.Remove(backup))
	}
	return diskError(err)
}

func (r *run) restore(path string, original originalFile, content []byte) error {
	if err := r.makeParents(path); err != nil {
		return err
	}
	if original.Link != "" {
		return r.Host.Files.Symlink(path, original.Link)
	}
	return r.Host.Files.WriteFile(path, content, original.Attributes)
}
