package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"regexp"
	"slices"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/load"
	"azure-node-agent/agent/resource"
)

const formatOneHistory = "history.json"

// indexOne is state.json in format 1.
type indexOne struct {
	Checksum string
	Version  int
	Files    map[string]struct {
		Step     string
		Restarts []string
		SHA256   []string
		// Original describes the backup, which had only the content.
		Original *struct {
			host.Attributes
			Link string
		}
	}
	Directories  []string
	OwedRestarts map[string][]string
	Actions      map[string]string
	Rejected     string
	Origin       struct {
		Configs, Inputs               []string
		IMDSFile, OneOff, MetricsFile string
		ByDaemon, RepairDrift         bool
		// Environment has a digest of each variable that the run read.
		Environment       map[string]string
		ResyncNanoseconds time.Duration
	}
}

// historyOne is history.json.
type historyOne struct {
	Checksum string
	Current  stateOne
	Good     []stateOne
}

type stateOne []struct {
	Name        string
	Modules     []string
	Sysctls     []resource.Sysctl
	Directories []resource.Directory
	Files       []struct {
		resource.File
		Text   string
		Binary []byte
	}
	Services []struct {
		Name      string
		IfRunning bool
		Code      fault.Code
	}
}

// migrate may be cut short anywhere and repeated: the folder is in format 1 until the index is replaced.
func (r *Record) migrate() error {
	var (
		index   indexOne
		history historyOne
	)
	if !r.readFormatOne(formatOneHistory, &history) || !history.isSound(r.node.Layout) {
		if history = (historyOne{}); r.exists(r.path(formatOneHistory)) {
			r.notice(r.path(formatOneHistory) + " is corrupt, so the earlier states are lost")
		}
	}
	sound := r.readFormatOne(indexName, &index) && index.isSound(r.node.Layout)
	if !sound {
		index = indexOne{}
	}
	r.migrateHistory(index, history)
	var err error
	if sound {
		err = r.migrateIndex(index)
	} else {
		r.rebuildIndex()
		err = r.keepCorruptIndex()
	}
	for _, step := range []func() error{r.migrateEdits, r.SaveHistory, r.SaveIndex, r.removeFormatOne} {
		if err == nil {
			err = step()
		}
	}
	return err
}

// readFormatOne also reads the files of the first release, which have no checksum.
func (r *Record) readFormatOne(name string, into any) bool {
	content, _ := r.node.Files.ReadFile(r.path(name))
	_, sound := unseal(content)
	// An unknown member is damage, to the checksum's own name for one.
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.DisallowUnknownFields()
	return sound && json.Valid(content) && decoder.Decode(into) == nil
}

func isFilePath(layout host.Layout, path string) bool {
	return layout.IsAbs(path) && layout.Join(path) == path && layout.Dir(path) != path
}

func (x indexOne) isSound(layout host.Layout) bool {
	paths := slices.AppendSeq(slices.Clone(x.Directories), maps.Keys(x.Files))
	return x.Files != nil && !slices.ContainsFunc(paths, func(path string) bool { return !isFilePath(layout, path) })
}

func (h historyOne) isSound(layout host.Layout) bool {
	for _, state := range append(h.Good, h.Current) {
		named := map[string]bool{"": true}
		for _, step := range state.desired() {
			if named[step.Name] || slices.ContainsFunc(step.Resources, func(r Resource) bool {
				return r.File != nil && !isFilePath(layout, r.File.Path) || r.Directory != nil && !layout.IsAbs(r.Directory.Path)
			}) {
				return false
			}
			named[step.Name] = true
		}
	}
	return true
}

func (s stateOne) desired() (desired Desired) {
	for _, old := range s {
		step := Step{Name: old.Name}
		for _, dir := range old.Directories {
			step.Resources = append(step.Resources, Resource{Directory: &dir})
		}
		for i, file := range old.Files {
			file.Content = slices.Concat(file.Binary, []byte(file.Text))
			// Containerd's merged config follows the copy of the image's. A package may replace it.
			if i > 0 && old.Files[i-1].Path == file.Path+".image" {
				file.Mark = host.Banner
			}
			step.Resources = append(step.Resources, Resource{File: &file.File})
		}
		for _, name := range old.Modules {
			step.Resources = append(step.Resources, Resource{Module: &resource.KernelModule{Name: name}})
		}
		for _, sysctl := range old.Sysctls {
			step.Resources = append(step.Resources, Resource{Sysctl: &sysctl})
		}
		for _, saved := range old.Services {
			service := resource.Service{Name: saved.Name, Code: saved.Code}
			if saved.IfRunning {
				service.State = resource.Refreshed
			}
			step.Resources = append(step.Resources, Resource{Service: &service})
		}
		desired = append(desired, step)
	}
	return desired
}

func (r *Record) migrateHistory(index indexOne, history historyOne) {
	origin := index.Origin
	r.Source = Source{
		Request: load.Request{Configs: origin.Configs, IMDSFile: origin.IMDSFile, ByDaemon: origin.ByDaemon},
		Lost:    origin.OneOff, RolledBack: index.Rejected != "",
	}
	for _, name := range slices.Sorted(maps.Keys(origin.Environment)) {
		if origin.Environment[name] != Digest([]byte(os.Getenv(name))) {
			r.Source.Lost = cmp.Or(r.Source.Lost, "its own $"+name)
		}
	}
	// With no config to go by, a revision is named after its resources.
	revisionOf := func(state stateOne) Revision {
		revision := Revision{Steps: state.desired()}
		revision.Daemon = config.Daemon{
			RepairDrift: origin.RepairDrift, Resync: config.Duration(origin.ResyncNanoseconds), MetricsFile: origin.MetricsFile,
		}
		encoded, _ := json.Marshal(revision.Steps)
		revision.Name = Digest(encoded)[:10]
		return revision
	}
	for _, state := range history.Good {
		r.Revisions = append(r.Revisions, revisionOf(state))
	}
	current := revisionOf(history.Current)
	if history.Current != nil && (r.InEffect() == nil || !r.InEffect().Steps.Equal(current.Steps)) {
		r.Pending = &current
	}
}

func (r *Record) migrateIndex(old indexOne) (err error) {
	wanted := r.Desired().ByPath()
	for path, file := range old.Files {
		r.Files[path] = &File{Step: file.Step, Path: path, Restarts: file.Restarts, Digests: file.SHA256}
		if now := wanted[path]; now != nil {
			r.Files[path].Secret, r.Files[path].Mark = now.IsSecret(), now.Mark
		}
		backup := r.Original(path)
		switch content, unread := r.node.Files.ReadFile(backup); {
		case file.Original == nil:
			err = errors.Join(err, r.DropOriginal(path))
		case backup == "":
			// A crash came between restoring the original and recording that.
			if content, _ = r.node.Files.ReadFile(path); !r.Files[path].Wrote(content) {
				delete(r.Files, path)
			}
		case file.Original.Link != "":
			err = errors.Join(err, r.node.Files.Symlink(backup, file.Original.Link))
		case unread != nil:
			return unread
		default:
			err = errors.Join(err, r.node.Files.WriteFile(backup, content, file.Original.Attributes))
		}
	}
	for _, dir := range old.Directories {
		r.Directories[dir] = Directory{}
	}
	// Only those made for a file were listed. Any other that is in one of them is the agent's too.
	for _, path := range r.Desired().Paths() {
		if wanted[path] == nil && slices.Contains(old.Directories, r.node.Dir(path)) {
			r.Directories[path] = Directory{}
		}
	}
	maps.Copy(r.PendingRestarts, old.OwedRestarts)
	for action, digest := range old.Actions {
		err = errors.Join(err, r.markRun(action, digest))
	}
	return err
}

// migrateEdits moves each file's one edit to where it is among several. It is not listed, so no later one evicts it.
func (r *Record) migrateEdits() error {
	for path, file := range r.Files {
		if old := r.ifExists(r.copyOf(edits, path)); old != "" {
			if _, err := r.KeepEdit(&File{Path: file.Path}, old); err != nil {
				return err
			}
			if err := r.node.Files.Remove(old); err != nil {
				return err
			}
		}
	}
	return nil
}

// What the agent has asked of every node since format 1, whatever its config.
var (
	stepsSinceFormatOne  = []string{"pod-isolation", "kubeadm-paths", "graceful-shutdown"}
	fieldsSinceFormatOne = regexp.MustCompile(`(?m)^shutdownGracePeriod\w*: .*\n`)
)

// OnlyUpgrades reports whether d differs from a state of format 1 by no more than the same config would.
func (d Desired) OnlyUpgrades(old Desired) bool {
	theirs, unexplained := old.ByPath(), d.Unexplained(old)
	for step, file := range d.Files() {
		twin := theirs[file.Path]
		if slices.Contains(stepsSinceFormatOne, step) || twin != nil && bytes.Equal(
			fieldsSinceFormatOne.ReplaceAll(file.Content, nil), fieldsSinceFormatOne.ReplaceAll(twin.Content, nil)) {
			unexplained = slices.DeleteFunc(unexplained, func(path string) bool { return path == file.Path })
		}
	}
	return len(unexplained) == 0
}

func (r *Record) removeFormatOne() error { return r.node.Files.Remove(r.path(formatOneHistory)) }
