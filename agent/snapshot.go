package agent

import (
	"context"
	"encoding/json"
	"io/fs"
	"slices"
	"unicode/utf8"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
)

// snapshot is what the steps asked for, in their order. Replayed as a graph of its own, it needs
// neither the config nor the network. Actions, checks and users are not part of it.
type snapshot []savedStep

type savedStep struct {
	Name        string           `json:"name"`
	Modules     []string         `json:"modules,omitempty"`
	Sysctls     []savedSysctl    `json:"sysctls,omitempty"`
	Directories []savedDirectory `json:"directories,omitempty"`
	Files       []savedFile      `json:"files,omitempty"`
	Services    []savedService   `json:"services,omitempty"`
}

type savedSysctl struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

type savedDirectory struct {
	Path  string      `json:"path"`
	Mode  fs.FileMode `json:"mode,omitempty"`
	Owner string      `json:"owner,omitempty"`
}

type savedFile struct {
	Path     string      `json:"path"`
	Mode     fs.FileMode `json:"mode,omitempty"`
	Owner    string      `json:"owner,omitempty"`
	Restarts []string    `json:"restarts,omitempty"`
	// Text stays text, so that a search of the disk for a secret finds it here too.
	Text   string `json:"text,omitempty"`
	Binary []byte `json:"binary,omitempty"`
	// Keep marks a file whose content is unknown or forgotten: a replay leaves it as it is.
	Keep bool `json:"keep,omitempty"`
}

type savedService struct {
	Name string `json:"name"`
	// IfRunning is resource.Refreshed; otherwise the service must run.
	IfRunning bool       `json:"ifRunning,omitempty"`
	Code      fault.Code `json:"code,omitempty"`
}

func saveFile(file resource.File) savedFile {
	saved := savedFile{Path: file.Path, Mode: file.Mode, Owner: file.Owner, Restarts: file.Restarts, Keep: file.Keep}
	if utf8.Valid(file.Content) {
		saved.Text = string(file.Content)
	} else {
		saved.Binary = file.Content
	}
	return saved
}

func (f savedFile) isPrivate() bool { return f.Mode != 0 && host.Attributes{Mode: f.Mode}.Private() }

func (f savedFile) resource() resource.File {
	content := append([]byte(f.Text), f.Binary...)
	return resource.File{Path: f.Path, Content: content, Mode: f.Mode, Owner: f.Owner, Restarts: f.Restarts, Keep: f.Keep}
}

// takeSnapshot records the plans that were applied. A step without one keeps its part of earlier.
func takeSnapshot(steps []resource.Step, plans map[string]resource.Plan, earlier snapshot) snapshot {
	var taken snapshot
	before, listed := earlier.files(), map[string]bool{}
	for _, step := range steps {
		plan, applied := plans[step.Name]
		taken = append(taken, savedStep{Name: step.Name})
		saved := &taken[len(taken)-1]
		if i := slices.IndexFunc(earlier, func(s savedStep) bool { return s.Name == step.Name }); !applied && i >= 0 {
			*saved = earlier[i]
			saved.Files = slices.Clone(saved.Files)
			for _, file := range saved.Files {
				listed[file.Path] = true
			}
		}
		for _, wanted := range plan.Resources {
			switch wanted := wanted.(type) {
			case resource.KernelModule:
				saved.Modules = append(saved.Modules, wanted.Name)
			case resource.Sysctl:
				saved.Sysctls = append(saved.Sysctls, savedSysctl(wanted))
			case resource.Directory:
				saved.Directories = append(saved.Directories, savedDirectory(wanted))
			case resource.Service:
				if wanted.State == resource.Running || wanted.State == resource.Refreshed {
					saved.Services = append(saved.Services, savedService{wanted.Name, wanted.State == resource.Refreshed, wanted.Code})
				}
			case resource.File:
				taken.addFile(wanted, before[wanted.Path], listed[wanted.Path])
				listed[wanted.Path] = true
			}
		}
	}
	return taken
}

// addFile adds to the last step, or amends an earlier one. Only a listed path is searched for.
func (s snapshot) addFile(file resource.File, before *savedFile, listed bool) {
	saved, last := saveFile(file), &s[len(s)-1]
	if file.Keep && before != nil {
		saved = *before
	}
	var amended *savedFile
	if listed {
		amended = s.file(file.Path)
	}
	switch {
	case file.Absent || file.HandOver:
		for i := range s {
			s[i].Files = slices.DeleteFunc(s[i].Files, func(f savedFile) bool { return f.Path == file.Path })
		}
	case amended != nil:
		*amended = saved
	default:
		last.Files = append(last.Files, saved)
	}
}

func (s snapshot) file(path string) *savedFile {
	for _, step := range s {
		if i := slices.IndexFunc(step.Files, func(f savedFile) bool { return f.Path == path }); i >= 0 {
			return &step.Files[i]
		}
	}
	return nil
}

// files is for looking up many paths.
func (s snapshot) files() map[string]*savedFile {
	byPath := map[string]*savedFile{}
	for _, step := range slices.Backward(s) {
		for i := range step.Files {
			byPath[step.Files[i].Path] = &step.Files[i]
		}
	}
	return byPath
}

// isSound reports whether the snapshot can be replayed: its steps have names of their own.
func (s snapshot) isSound(layout host.Layout) bool {
	named := map[string]bool{"": true}
	for _, step := range s {
		if named[step.Name] || slices.ContainsFunc(step.Files, func(f savedFile) bool { return !isFilePath(layout, f.Path) }) ||
			slices.ContainsFunc(step.Directories, func(d savedDirectory) bool { return !layout.IsAbs(d.Path) }) {
			return false
		}
		named[step.Name] = true
	}
	return true
}

// steps returns a chain that asks for the snapshot, under the names that own its files.
func (s snapshot) steps() []resource.Step {
	steps := make([]resource.Step, len(s))
	for i, saved := range s {
		steps[i] = resource.Step{Name: saved.Name, Plan: func(context.Context) (resource.Plan, error) { return saved.plan(), nil }}
		if i > 0 {
			steps[i].Needs = []string{s[i-1].Name}
		}
	}
	return steps
}

func (s savedStep) plan() (plan resource.Plan) {
	for _, dir := range s.Directories {
		plan.Add(resource.Directory(dir))
	}
	for _, file := range s.Files {
		plan.Add(file.resource())
	}
	for _, name := range s.Modules {
		plan.Add(resource.KernelModule{Name: name})
	}
	for _, sysctl := range s.Sysctls {
		plan.Add(resource.Sysctl(sysctl))
	}
	for _, saved := range s.Services {
		service := resource.Service{Name: saved.Name, Code: saved.Code}
		if saved.IfRunning {
			service.State = resource.Refreshed
		}
		plan.Add(service)
	}
	return plan
}

// digest identifies what the snapshot asks for, leaving some files out.
func (s snapshot) digest(without ...string) string {
	var content []byte
	for _, step := range s {
		step.Files = slices.DeleteFunc(slices.Clone(step.Files), func(f savedFile) bool { return slices.Contains(without, f.Path) })
		if len(step.plan().Resources) > 0 {
			encoded, _ := json.Marshal(step)
			content = append(content, encoded...)
		}
	}
	return digest(content)
}

// fingerprint identifies the input behind the snapshot: a generated key differs at every attempt.
func (s snapshot) fingerprint(paths host.Paths) string {
	return s.digest(paths.ServingCert, paths.ServingKey)
}
