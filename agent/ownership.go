package agent

import (
	"bytes"
	"errors"
	"slices"
	"strings"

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
		entry = &store.File{Path: file.Path, Secret: true}
		if change != nil && !bytes.Equal(now.content, file.Content) {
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
	if change != nil && file.HandOver && !slices.Contains(r.record.HandingOver, name) {
		r.record.HandingOver = append(r.record.HandingOver, name)
	}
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
	return len(now.content) > 0 && !bytes.HasPrefix(now.content, []byte(entry.Mark)) && !r.record.IsOriginal(name)
}

// keepEdit keeps what is there if the agent did not write it, and says where.
func (r *run) keepEdit(name string, entry *store.File, now found, change *report.Change) error {
	if now.Link == "" && (len(now.content) == 0 || entry.Wrote(now.content)) || r.record.IsOriginal(name) {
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

// needRestart records the restarts, and the step's refresher, that a change of the file calls for.
func (r *run) needRestart(path, step string, restarts []string) {
	r.record.NeedRestart(path, restarts)
	if _, has := r.Refreshers[step]; has {
		r.record.NeedRestart(path, []string{refresherOf + step})
	}
}
