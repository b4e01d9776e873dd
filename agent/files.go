package agent

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/resource"
)

var errObstacle = errors.New("where a file belongs")

// found is what is at a path now.
type found struct {
	host.Info
	exists  bool
	content []byte
}

// obstacle names what is there if that can be neither read nor replaced.
func (f found) obstacle() string {
	switch {
	case f.IsDir:
		return "a directory"
	case f.Special && f.Link == "":
		return "a pipe, socket or device"
	}
	return ""
}

func (r *run) look(path string) (found, error) {
	info, err := r.Host.Files.Stat(path)
	if host.IsMissing(err) {
		return found{}, nil
	}
	now := found{Info: info, exists: true}
	if err == nil && !info.IsDir && !info.Special {
		if now.content, err = r.Host.Files.ReadFile(path); info.Link != "" && host.IsMissing(err) {
			err = nil
		}
	}
	return now, host.DiskFault(err)
}

// compareFile returns the change, if one is needed, and enters in the record what must precede it.
func (r *run) compareFile(file resource.File) ([]operation, error) {
	if file.Keep || file.MeansSuccess && r.purpose == restoring {
		return nil, nil
	}
	path := r.paths.real(file.Path)
	now, err := r.look(path)
	switch {
	case err != nil:
		return nil, err
	case now.obstacle() != "":
		return nil, fault.New(fault.Disk, "%s is %s, %w", file.Path, now.obstacle(), errObstacle).
			Fix("remove it; a container that mounts a missing file leaves a directory")
	case !now.exists && !file.Absent:
		if err := r.noteMissing(r.Host.Dir(path)); err != nil {
			return nil, err
		}
	}
	attributes, ownerKnown := r.attributes(cmp.Or(file.Mode, 0o644), file.Owner)
	sameContent := now.exists && bytes.Equal(now.content, file.Content)
	entry := r.paths.entry(file.Path)

	op := operation{apply: func(context.Context) error { return r.write(file, path) }}
	switch attributes = r.Host.Files.Stored(attributes); {
	case file.Absent:
		// Even with nothing there, a crash may have left a temporary copy.
		op.apply = func(context.Context) error { return host.DiskFault(r.Host.Files.Remove(path)) }
		if now.exists {
			op.change = &report.Change{Kind: report.KindFile, Target: file.Path, Action: "delete"}
		}
	case file.Link != "":
		if now.Link != file.Link {
			op.change = &report.Change{Kind: report.KindFile, Target: file.Path, Action: "create"}
			addDetail(op.change, "a link to "+file.Link)
		}
	case !sameContent || now.Attributes != attributes || !ownerKnown:
		shown := now
		if entry != nil && now.exists && file.Show == nil && !entry.Wrote(now.content) {
			shown.content = r.record.WithoutSecrets(entry, now.content)
		}
		// What a lost record listed may have been a secret.
		op.change = fileChange(file, shown, attributes, entry == nil && r.record.Incomplete || entry != nil && entry.Secret)
	}
	step := r.paths.claims[r.paths.key(file.Path)].step
	if op.change != nil && (file.Absent || !sameContent) || r.record.Incomplete && entry == nil && !file.Absent {
		r.needRestart(file.Path, step, file.Restarts)
		r.movedServer = r.movedServer || file.NamesServer
	}
	if file.Absent || file.HandOver {
		err = r.disown(file, now, op.change)
	} else {
		err = r.own(file, step, now, op.change)
	}
	if op.change == nil && !file.Absent {
		return nil, err
	}
	return []operation{op}, err
}

// write looks the owner up again, because an earlier resource of the step may have created it.
func (r *run) write(file resource.File, path string) error {
	attributes, err := r.prepareWrite(path, cmp.Or(file.Mode, 0o644), file.Owner)
	if err != nil {
		return err
	}
	if file.Link != "" {
		return host.DiskFault(r.Host.Files.Symlink(path, file.Link))
	}
	return host.DiskFault(r.Host.Files.WriteFile(path, file.Content, attributes))
}

func (r *run) prepareWrite(path string, mode fs.FileMode, owner string) (host.Attributes, error) {
	attributes, ownerKnown := r.attributes(mode, owner)
	if !ownerKnown && !r.DryRun {
		return attributes, fault.New(fault.Usage, "%s is to belong to %s, but there is no such user", path, owner).
			Fix("create the user in the image, or name another")
	}
	return attributes, host.DiskFault(r.Host.MakeDirs(r.Host.Dir(path), 0o755))
}

func (r *run) attributes(mode fs.FileMode, owner string) (attributes host.Attributes, ownerKnown bool) {
	if owner == "" || r.Host.System == nil {
		return host.Attributes{Mode: mode}, true
	}
	account, err := r.Host.System.Accounts.Lookup(owner)
	return host.Attributes{Mode: mode, UID: account.UID, GID: account.GID}, err == nil
}
