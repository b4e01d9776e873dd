package agent

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/report"
	"azure-node-agent/agent/resource"
	"azure-node-agent/agent/store"
)

func (r *run) compareDirectory(dir resource.Directory) ([]operation, error) {
	path := r.Host.Resolve(dir.Path)
	r.paths.wantedDirs[r.Host.Key(path)] = true
	now, err := r.look(path)
	attributes, ownerKnown := r.attributes(cmp.Or(dir.Mode, 0o755), dir.Owner)
	change := &report.Change{Kind: report.KindDirectory, Target: dir.Path, Action: "create"}
	switch _, recorded := r.record.Directories[path]; {
	case err != nil:
		return nil, err
	case !now.exists:
		err = r.noteMissing(path)
	case !now.IsDir:
		return nil, inPlaceOfDirectory(dir.Path)
	case dir.Mode == 0 || ownerKnown && now.Attributes == r.Host.Files.Stored(attributes):
		return nil, nil
	default:
		change.Action, change.Detail = "update", attributeChange(now.Attributes, r.Host.Files.Stored(attributes))
		if !recorded {
			r.record.Directories[path] = store.Directory{Before: &now.Attributes, Names: r.namesIn(path)}
		}
	}
	return []operation{{change, func(context.Context) error {
		attributes, err := r.prepareWrite(path, attributes.Mode, dir.Owner)
		if err != nil {
			return err
		}
		return host.DiskFault(r.Host.Files.Mkdir(path, attributes))
	}}}, err
}

func inPlaceOfDirectory(path string) error {
	return fault.New(fault.Disk, "%s is a file, where a directory belongs", path).Fix("move it away")
}

func (r *run) namesIn(dir string) string {
	names, _ := r.Host.Files.ReadDir(dir)
	return store.Digest([]byte(strings.Join(names, "/")))
}

// noteMissing records that the directory, and any missing parent, is about to be the agent's.
func (r *run) noteMissing(dir string) error {
	missing := r.Host.MissingDirs(dir)
	if len(missing) > 0 {
		dir = r.Host.Dir(missing[len(missing)-1])
	}
	if info, err := r.Host.Files.Stat(dir); err == nil && !info.IsDir {
		return inPlaceOfDirectory(dir)
	}
	for _, name := range missing {
		if _, recorded := r.record.Directories[name]; !recorded && r.Host.Dir(name) != name {
			r.record.Directories[name] = store.Directory{}
		}
	}
	return nil
}

// releaseDirectories gives back those that no step wants and that match: one that the agent made goes
// if it is empty, and another gets its attributes back unless that would lay something new open.
func (r *run) releaseDirectories(matches func(dir string) bool) error {
	inUse := maps.Clone(r.paths.wantedDirs)
	for key := range r.paths.claims {
		inUse[r.Host.Dir(key)] = true
	}
	// Backward, so that children go first.
	for _, dir := range slices.Backward(slices.Sorted(maps.Keys(r.record.Directories))) {
		key, was := r.Host.Key(dir), r.record.Directories[dir]
		if !matches(dir) || r.paths.wantedDirs[key] || was.Before == nil && inUse[key] {
			continue
		}
		info, err := r.Host.Files.Stat(dir)
		switch {
		case host.IsMissing(err) || err == nil && (!info.IsDir || info.Link != ""):
			err = nil
		case was.Before != nil && r.namesIn(dir) == was.Names:
			err = r.Host.Files.Mkdir(dir, *was.Before)
		case was.Before == nil && r.namesIn(dir) == store.Digest(nil):
			err = r.Host.Files.Remove(dir)
		default:
			continue
		}
		if err != nil {
			return host.DiskFault(err)
		}
		delete(r.record.Directories, dir)
	}
	return nil
}

// makeRoomFor removes empty directories of the agent's from the place of a file.
func (r *run) makeRoomFor(file resource.File) error {
	path := r.paths.real(file.Path)
	if was, recorded := r.record.Directories[path]; !recorded || was.Before != nil {
		return nil
	}
	below := strings.TrimSuffix(r.Host.Join(path, "x"), "x")
	return r.releaseDirectories(func(dir string) bool { return dir == path || strings.HasPrefix(dir, below) })
}
