package agent

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
)

// found is what is at a path now.
type found struct {
	host.Info
	exists  bool
	content []byte
}

func (r *run) look(path string) (found, error) {
	info, err := r.Host.Files.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return found{}, nil
	}
	now := found{Info: info, exists: true}
	if err == nil && !info.IsDir {
		now.content, err = r.Host.Files.ReadFile(path)
		if info.Link != "" && errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	}
	return now, diskError(err)
}

// prepareFiles compares the plan's files, prunes those it dropped, and puts on disk what must
// survive a crash during the writes: backups, ownership and owed restarts.
func (r *run) prepareFiles(plan resource.Plan, operations [][]operation, report *StepReport) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var intents []func() error
	for i, wanted := range plan.Resources {
		var err error
		switch wanted := wanted.(type) {
		case resource.Directory:
			operations[i], err = r.compareDirectory(wanted)
		case resource.File:
			var intent func() error
			if err = r.claim(wanted, report.Name); err == nil {
				operations[i], intent, err = r.compareFile(wanted, r.owners[wanted.Path])
			}
			if intent != nil {
				intents = append(intents, intent)
			}
		}
		if err != nil {
			return err
		}
	}
	for _, intent := range intents {
		if err := intent(); err != nil {
			return err
		}
	}
	if err := r.forget(plan); err != nil {
		return err
	}
	r.plans[report.Name] = plan
	if err := r.prune(report); err != nil {
		return err
	}
	return r.state.save()
}

func (r *run) claim(file resource.File, step string) error {
	path := file.Path
	if !r.Host.IsAbs(path) || r.Host.Join(path) != path {
		return fault.New(fault.Usage, "%q is not a clean, absolute path", path)
	}
	if err := r.matchSpelling(path, step); err != nil {
		return err
	}
	if file.Amends {
		if !file.Absent {
			r.owners[path] = cmp.Or(r.owners[path], r.state.Files[path].Step, step)
		}
		return nil
	}
	if owner := r.owners[path]; owner != "" {
		return fault.New(fault.Usage, "%s has two owners: steps %s and %s", path, min(owner, step), max(owner, step)).
			Fix("take it out of the config's files, or turn the other step off")
	}
	r.owners[path] = step
	return nil
}

// matchSpelling deals with paths that differ only by case, where those are one file.
func (r *run) matchSpelling(path, step string) error {
	if !r.Host.IgnoresCase() {
		return nil
	}
	for other, owner := range r.owners {
		if other != path && strings.EqualFold(other, path) {
			return fault.New(fault.Usage, "%s of step %s and %s of step %s are one file", path, step, other, owner).
				Fix("take it out of the config's files, or turn the other step off")
		}
	}
	for other, owned := range r.state.Files {
		// Pruning the old spelling would delete the file.
		if other != path && strings.EqualFold(other, path) {
			delete(r.state.Files, other)
			r.state.Files[path] = owned
		}
	}
	return nil
}

// compareFile returns the write, if one is needed, and what to record before it.
func (r *run) compareFile(file resource.File, step string) (operations []operation, intent func() error, err error) {
	if file.Keep {
		return nil, nil, nil
	}
	now, err := r.look(file.Path)
	if err != nil {
		return nil, nil, err
	}
	if now.IsDir {
		return nil, nil, fault.New(fault.Disk, "%s is a directory, where a file belongs", file.Path).
			Fix("remove it; a container that mounts a missing file leaves one")
	}
	attributes, ownerKnown := r.attributes(cmp.Or(file.Mode, 0o644), file.Owner)
	sameContent := now.exists && bytes.Equal(now.content, file.Content)
	differs := !sameContent || now.Attributes != r.Host.Files.Stored(attributes) || !ownerKnown

	switch {
	case file.Absent && now.exists:
		change := &Change{Kind: KindFile, Target: file.Path, Action: "delete"}
		operations = []operation{{change, func(context.Context) error { return diskError(r.Host.Files.Remove(file.Path)) }}}
	case !file.Absent && differs:
		change := fileChange(file, now, r.Host.Files.Stored(attributes))
		operations = []operation{{change, func(context.Context) error { return r.write(file) }}}
	}

	return operations, func() error {
		if file.Absent && now.exists || !file.Absent && (!sameContent || r.state.recovering) {
			r.state.owe(file.Path, file.Restarts)
		}
		if file.Absent || file.HandOver {
			return r.disown(file.Path)
		}
		return r.own(file, step, now, sameContent)
	}, nil
}

// write looks the owner up again, because an earlier resource of the step may have created it.
func (r *run) write(file resource.File) error {
	attributes, ownerKnown := r.attributes(cmp.Or(file.Mode, 0o644), file.Owner)
	if !ownerKnown && !r.DryRun {
		return unknownOwner(file.Path, file.Owner)
	}
	if err := r.makeParents(file.Path); err != nil {
		return err
	}
	return diskError(r.Host.Files.WriteFile(file.Path, file.Content, attributes))
}

func (r *run) compareDirectory(dir resource.Directory) ([]operation, error) {
	r.wantedDirs[dir.Path] = true
	now, err := r.look(dir.Path)
	if err != nil {
		return nil, err
	}
	attributes, ownerKnown := r.attributes(cmp.Or(dir.Mode, 0o755), dir.Owner)
	change := &Change{Kind: KindDirectory, Target: dir.Path, Action: "create"}
	switch {
	case now.exists && !now.IsDir:
		return nil, fault.New(fault.Disk, "%s is a file, where a directory belongs", dir.Path).Fix("move it away")
	case now.exists && (dir.Mode == 0 || ownerKnown && now.Attributes == r.Host.Files.Stored(attributes)):
		return nil, nil
	case now.exists:
		change.Action, change.Detail = "update", attributeChange(now.Attributes, r.Host.Files.Stored(attributes))
	}
	return []operation{{change, func(context.Context) error {
		attributes, ownerKnown := r.attributes(attributes.Mode, dir.Owner)
		if !ownerKnown && !r.DryRun {
			return unknownOwner(dir.Path, dir.Owner)
		}
		if err := r.makeParents(dir.Path); err != nil {
			return err
		}
		return diskError(r.Host.Files.Mkdir(dir.Path, attributes))
	}}}, nil
}

func (r *run) attributes(mode fs.FileMode, owner string) (attributes host.Attributes, ownerKnown bool) {
	if owner == "" || r.Host.System == nil {
		return host.Attributes{Mode: mode}, true
	}
	account, err := r.Host.System.Accounts.Lookup(owner)
	return host.Attributes{Mode: mode, UID: account.UID, GID: account.GID}, err == nil
}

func unknownOwner(path, owner string) error {
	return fault.New(fault.Usage, "%s is to belong to %s, but there is no such user", path, owner).Fix("create the user in the image, or name another")
}

func (r *run) makeParents(path string) error { return makeDirs(r.Host, r.Host.Dir(path), 0o755) }

// makeDirs creates dir with the mode, and missing parents for all to read.
func makeDirs(node host.Host, dir string, mode fs.FileMode) error {
	missing := missingDirs(node, dir)
	for _, name := range slices.Backward(missing) {
		attributes := host.Attributes{Mode: 0o755}
		if name == dir {
			attributes.Mode = mode
		}
		if err := node.Files.Mkdir(name, attributes); err != nil {
			return diskError(err)
		}
	}
	return nil
}

// missingDirs returns dir and its parents, deepest first, as far as they do not exist.
func missingDirs(node host.Host, dir string) (missing []string) {
	for !slices.Contains(missing, dir) {
		if _, err := node.Files.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		missing, dir = append(missing, dir), node.Dir(dir)
	}
	return missing
}

func diskError(err error) error {
	if err == nil {
		return nil
	}
	failure := fault.New(fault.Disk, "%w", err)
	switch {
	case fault.RemedyOf(err) != "":
	case host.IsFull(err):
		return failure.Fix("free some space and run again; no file was left half-written")
	case errors.Is(err, syscall.EROFS):
		return failure.Fix("mount that file system read-write and run again")
	case errors.Is(err, fs.ErrPermission):
		return failure.Fix("run as %s, or give --root a folder of your own", host.Superuser())
	}
	return failure
}
