package agent

import (
	"bytes"
	"errors"
	"strings"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/store"
)

// Everything in this file runs with r.mu held.

// own records that the step manages the file, after keeping whatever someone else put there.
func (r *run) own(file resource.File, step string, now found, change *report.Change) (err error) {
	name, entry := r.paths.name(file.Path), r.paths.entry(file.Path)
	switch {
	case entry != nil && r.isNewOriginal(name, now):
		if err = r.keepOriginalAsEdit(name, change); err == nil {
			err = r.record.KeepOriginal(name)
		}
	case entry != nil:
		if change != nil {
			err = r.keepEdit(name, entry, now, change)
		}
	case r.record.Incomplete:
		// It may be the agent's own, so it must not come back at a reset.
		if entry = (&store.File{Path: file.Path}); change != nil && !bytes.Equal(now.content, file.Content) {
			err = r.keepEdit(name, entry, now, change)
		}
	case r.paths.forgotten[r.paths.key(name)]:
		entry = &store.File{}
	default:
		entry, err = &store.File{}, r.record.KeepOriginal(name)
	}
	if err != nil {
		return err
	}
	entry.Describe(step, file, now.content)
	r.record.Files[name], r.paths.recorded[r.paths.key(name)] = entry, name
	return nil
}

// disown is for a file that goes, or goes to another program. Only an undo can bring it back.
func (r *run) disown(file resource.File, now found, change *report.Change) error {
	name, entry := r.paths.name(file.Path), r.paths.entry(file.Path)
	if change != nil && r.record.InEffect() != nil {
		if err := r.record.SetAside(name, file.Restarts); err != nil {
			return err
		}
	}
	if entry == nil {
		return nil
	}
	if err := errors.Join(r.keepEdit(name, entry, now, change), r.keepOriginalAsEdit(name, change)); err != nil {
		return err
	}
	delete(r.record.Files, name)
	return r.record.DropOriginal(name)
}

func (r *run) isNewOriginal(name string, now found) bool {
	entry := r.record.Files[name]
	return len(now.content) > 0 && !bytes.HasPrefix(now.content, []byte(entry.Mark)) && !r.isOriginal(name, now)
}

// isOriginal reports whether the file from before the agent is in its place.
func (r *run) isOriginal(name string, now found) bool {
	copied := r.record.Original(name)
	if copied == "" || !now.exists || r.Host.Files.Readlink(copied) != now.Link {
		return false
	}
	content, err := r.Host.Files.ReadFile(copied)
	return now.Link != "" || err == nil && bytes.Equal(content, now.content)
}

// keepEdit keeps what is there if the agent did not write it, and says where.
func (r *run) keepEdit(name string, entry *store.File, now found, change *report.Change) error {
	if now.Link == "" && (len(now.content) == 0 || entry.Wrote(now.content)) || r.isOriginal(name, now) {
		return nil
	}
	if r.paths.forgotten[r.paths.key(name)] {
		addDetail(change, "the edit is not kept, as it may hold a credential")
		return nil
	}
	kept, err := r.record.KeepEdit(entry, name)
	addDetail(change, "the edit is kept as "+kept)
	return err
}

// keepOriginalAsEdit is for an original that will not be put back.
func (r *run) keepOriginalAsEdit(name string, change *report.Change) error {
	original := r.record.Original(name)
	if original == "" {
		return nil
	}
	kept, err := r.record.KeepEdit(r.record.Files[name], original)
	addDetail(change, "the file from before the agent is kept as "+kept)
	return err
}

func addDetail(change *report.Change, detail string) {
	if change != nil {
		change.Detail = strings.TrimPrefix(change.Detail+", "+detail, ", ")
	}
}

// forget drops the copies that the plan says must not be kept.
func (r *run) forget(plan resource.Plan) (err error) {
	if plan.NewMachine {
		err = r.record.ForgetMachine()
	}
	for _, path := range plan.Forget {
		r.paths.forgotten[r.paths.key(path)] = true
		err = errors.Join(err, r.record.Forget(path, r.paths.name(path)))
	}
	return err
}

// owe records the restarts, and the step's refresher, that a change of the file calls for.
func (r *run) owe(path, step string, restarts []string) {
	r.record.Owe(path, restarts)
	if _, has := r.Refreshers[step]; has {
		r.record.Owe(path, []string{refresherOf + step})
	}
}

// removal is what it takes to give up a file.
type removal struct {
	name   string
	change report.Change
	// leave is set if what is at the path is not the agent's to touch.
	leave bool
}

// prune takes back those of the named files that no step has asked for. It may be repeated after a crash.
func (r *run) prune(names []string, step *report.Step) error {
	var removals []removal
	for _, name := range names {
		if r.record.Files[name] != nil && !r.paths.isWanted(name) {
			planned, err := r.planRemoval(name)
			if err != nil {
				return err
			}
			removals = append(removals, planned)
		}
	}
	if len(removals) == 0 {
		return nil
	}
	// One write records every owed restart ahead of the changes.
	if err := r.noteChange(); err != nil {
		return err
	}
	if err := r.record.SaveIndex(); err != nil {
		return err
	}
	for _, planned := range removals {
		if err := r.takeBack(planned); err != nil {
			return host.DiskFault(err)
		}
		if planned.change.Action != "" {
			step.Changes = append(step.Changes, planned.change)
		}
	}
	for _, planned := range removals {
		delete(r.record.Files, planned.name)
		delete(r.paths.recorded, r.paths.key(planned.name))
	}
	// An entry must not outlast its original, or what was restored would pass for an edit.
	err := r.record.SaveIndex()
	for _, planned := range removals {
		if err == nil {
			err = r.record.DropOriginal(planned.name)
		}
	}
	return err
}

func (r *run) planRemoval(name string) (removal, error) {
	entry, original := r.record.Files[name], r.record.Original(name)
	planned := removal{name: name, change: report.Change{Kind: report.KindFile, Target: entry.Path}}
	change := &planned.change
	now, err := r.look(name)
	if err != nil {
		return planned, err
	}
	// A file in the place of its folder keeps the original out just as well.
	if now.obstacle() != "" || r.isNewOriginal(name, now) || original != "" && r.noteMissing(r.Host.Dir(name)) != nil {
		if planned.leave = true; original != "" {
			change.Action = "keep"
		}
		if now.obstacle() == "" {
			r.owe(entry.Path, entry.Step, entry.Restarts)
		}
		return planned, r.keepOriginalAsEdit(name, change)
	}
	switch was, _ := r.Host.Files.Stat(original); {
	case original == "" && now.exists:
		change.Action = "delete"
	case original != "" && (!r.isOriginal(name, now) || now.Link == "" && now.Attributes != was.Attributes):
		change.Action = "restore"
	default:
		return planned, nil
	}
	r.owe(entry.Path, entry.Step, entry.Restarts)
	return planned, r.keepEdit(name, entry, now, change)
}

func (r *run) takeBack(planned removal) error {
	original := r.record.Original(planned.name)
	switch {
	case planned.leave:
		return r.Host.Files.Remove(r.Host.Temporary(planned.name))
	case original == "":
		return r.Host.Files.Remove(planned.name)
	}
	if err := r.Host.MakeDirs(r.Host.Dir(planned.name), 0o755); err != nil {
		return err
	}
	return r.Host.Files.Copy(original, planned.name)
}
