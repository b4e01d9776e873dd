package agent

import (
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/report"
)

// removal is what it takes to give up a file.
type removal struct {
	name   string
	change report.Change
	// leave is set if what is at the path is not the agent's to touch.
	leave bool
}

// prune takes back those of the named files that no step has asked for. It may be repeated after a crash.
// The caller holds r.mu.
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
	// One write records every pending restart ahead of the changes.
	if err := r.markUnderway(); err != nil {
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
			r.needRestart(entry.Path, entry.Step, entry.Restarts)
		}
		return planned, r.keepOriginalAsEdit(name, change)
	}
	switch was, _ := r.Host.Files.Stat(original); {
	case original == "" && now.exists:
		change.Action = "delete"
	case original != "" && (!r.record.IsOriginal(name) || now.Link == "" && now.Attributes != was.Attributes):
		change.Action = "restore"
	default:
		return planned, nil
	}
	r.needRestart(entry.Path, entry.Step, entry.Restarts)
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
