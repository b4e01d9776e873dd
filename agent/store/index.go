package store

import (
	"bytes"
	"slices"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
)

// Index lists what the agent has changed. Each entry is on the disk before the change is made.
type Index struct {
	Version int `json:"version"`
	// Files has one entry for each file, under the real path that it had when the agent first wrote it.
	Files       map[string]*File     `json:"files"`
	Directories map[string]Directory `json:"directories"`
	Sysctls     map[string]Sysctl    `json:"sysctls"`
	// PendingRestarts maps a service to the files that have changed since it started.
	PendingRestarts map[string][]string `json:"owedRestarts"`
	Undo            Undo                `json:"undo,omitzero"`
	// HandingOver lists what the change under way writes for other programs. Those files have no entry.
	HandingOver []string `json:"handingOver,omitempty"`
	// Incomplete is set from the loss of the record until a whole run has succeeded. Meanwhile a
	// file that is not listed may still be the agent's.
	Incomplete bool `json:"incomplete,omitempty"`
}

// File is a file in the agent's care. What was there before is among the originals, if anything was.
type File struct {
	// Step is empty if no step is known to answer for the file.
	Step string `json:"step"`
	// Path is as the step spells it.
	Path     string   `json:"path"`
	Restarts []string `json:"restarts,omitempty"`
	// Digests are of the agent's own latest versions, to tell them from an edit.
	Digests []string `json:"sha256"`
	Secret  bool     `json:"secret,omitempty"`
	Mark    string   `json:"mark,omitempty"`
	// Writing holds secret content until the history does, so that it can be masked in an edit.
	Writing []string `json:"writing,omitempty"`
	// Edits names the copies that are kept, oldest first.
	Edits []string `json:"edits,omitempty"`
}

// Directory is a directory that the agent created or, if Before is set, gave other attributes.
type Directory struct {
	Before *host.Attributes `json:"before,omitempty"`
	// Names is a digest of what it held then.
	Names string `json:"names,omitempty"`
}

// Sysctl is a kernel setting that the agent changed.
type Sysctl struct {
	Before string `json:"before"`
	Set    string `json:"set"`
}

// Undo is how a change found what no revision describes.
type Undo struct {
	// Files maps those that it removed or handed over to their readers. Each has a copy, if it existed.
	Files map[string][]string `json:"files,omitempty"`
	// Services are those that it started or stopped.
	Services map[string]resource.ServiceState `json:"services,omitempty"`
}

func newIndex() Index {
	return Index{
		Version: format, Files: map[string]*File{}, Directories: map[string]Directory{}, Sysctls: map[string]Sysctl{},
		PendingRestarts: map[string][]string{},
	}
}

// Managed lists the files, sorted, as their steps spell them.
func (x *Index) Managed() (paths []string) {
	for _, file := range x.Files {
		paths = append(paths, file.Path)
	}
	slices.Sort(paths)
	return paths
}

// NeedRestart records that the services have yet to read the file.
func (x *Index) NeedRestart(path string, services []string) {
	for _, service := range services {
		if i, present := slices.BinarySearch(x.PendingRestarts[service], path); !present {
			x.PendingRestarts[service] = slices.Insert(x.PendingRestarts[service], i, path)
		}
	}
}

// Settle records that the service has read those files, which are sorted.
func (x *Index) Settle(service string, paths []string) {
	x.PendingRestarts[service] = slices.DeleteFunc(x.PendingRestarts[service], func(path string) bool {
		_, read := slices.BinarySearch(paths, path)
		return read
	})
	if len(x.PendingRestarts[service]) == 0 {
		delete(x.PendingRestarts, service)
	}
}

// Describe makes the entry that of the wanted file. onDisk stays the agent's own, should the write not happen.
func (f *File) Describe(step string, wanted resource.File, onDisk []byte) {
	f.Step, f.Path, f.Restarts, f.Mark = step, wanted.Path, wanted.Restarts, wanted.Mark
	written := bytes.Equal(wanted.Content, onDisk)
	f.Secret = wanted.IsSecret() || f.Secret && !written
	if digest := Digest(wanted.Content); !slices.Contains(f.Digests, digest) {
		found := Digest(onDisk)
		f.Digests = append(slices.DeleteFunc(f.Digests, func(own string) bool { return own != found }), digest)
	}
	if wanted.IsSecret() && !written && !slices.Contains(f.Writing, string(wanted.Content)) {
		f.Writing = append(f.Writing, string(wanted.Content))
	}
}

// Wrote reports whether the content is a version of the agent's.
func (f *File) Wrote(content []byte) bool { return slices.Contains(f.Digests, Digest(content)) }
