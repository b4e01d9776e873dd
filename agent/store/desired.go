package store

import (
	"bytes"
	"encoding/json"
	"iter"
	"slices"

	"azure-node-agent/agent/resource"
)

// Desired is what the steps asked for, in their order. Applying it again needs neither the config
// nor the network. It leaves out what is done once and not kept up: actions, checks and users.
type Desired []Step

// Step is one step's part.
type Step struct {
	Name string `json:"name"`
	// Unplanned is set if no run has come as far as this step.
	Unplanned bool       `json:"unplanned,omitempty"`
	Resources []Resource `json:"resources,omitempty"`
}

// Resource has one of its fields set.
type Resource struct {
	File      *resource.File         `json:"file,omitempty"`
	Directory *resource.Directory    `json:"directory,omitempty"`
	Service   *resource.Service      `json:"service,omitempty"`
	Sysctl    *resource.Sysctl       `json:"sysctl,omitempty"`
	Module    *resource.KernelModule `json:"module,omitempty"`
	Firewall  *resource.Firewall     `json:"firewall,omitempty"`
}

// Plan asks for the step's resources.
func (s Step) Plan() (plan resource.Plan) {
	for _, r := range s.Resources {
		switch {
		case r.File != nil:
			plan.Add(*r.File)
		case r.Directory != nil:
			plan.Add(*r.Directory)
		case r.Service != nil:
			plan.Add(*r.Service)
		case r.Sysctl != nil:
			plan.Add(*r.Sysctl)
		case r.Module != nil:
			plan.Add(*r.Module)
		case r.Firewall != nil:
			plan.Add(*r.Firewall)
		}
	}
	return plan
}

// With returns the state after a run of those steps. One without a plan keeps its part of d.
func (d Desired) With(steps []resource.Step, plans map[string]resource.Plan) Desired {
	before, earlier := d.ByPath(), map[string]Step{}
	for _, step := range d {
		earlier[step.Name] = step
	}
	after, listed := make(Desired, len(steps)), map[string]*resource.File{}
	for i, step := range steps {
		plan, planned := plans[step.Name]
		if known, ok := earlier[step.Name]; ok && !planned {
			plan, planned = known.Plan(), !known.Unplanned
		}
		after[i] = Step{Name: step.Name, Unplanned: !planned}
		add := func(stored Resource) { after[i].Resources = append(after[i].Resources, stored) }
		for _, wanted := range plan.Resources {
			switch wanted := wanted.(type) {
			case resource.File:
				if wanted.Keep && before[wanted.Path] != nil {
					wanted = *before[wanted.Path]
				}
				if amended := listed[wanted.Path]; amended != nil {
					*amended = wanted
				} else {
					listed[wanted.Path] = &wanted
					add(Resource{File: &wanted})
				}
			case resource.Directory:
				add(Resource{Directory: &wanted})
			case resource.Service:
				if wanted.State != resource.Stopped {
					add(Resource{Service: &wanted})
				}
			case resource.Sysctl:
				add(Resource{Sysctl: &wanted})
			case resource.KernelModule:
				add(Resource{Module: &wanted})
			case resource.Firewall:
				add(Resource{Firewall: &wanted})
			}
		}
	}
	for i := range after {
		after[i].Resources = slices.DeleteFunc(after[i].Resources, func(r Resource) bool {
			return r.File != nil && (r.File.Absent || r.File.HandOver)
		})
	}
	return after
}

// FilledFrom returns a copy in which each file that is to be left as it is has the content that now gives it.
func (d Desired) FilledFrom(now Desired) Desired {
	steps, plans := make([]resource.Step, len(d)), map[string]resource.Plan{}
	for i, step := range d {
		if steps[i].Name = step.Name; !step.Unplanned {
			plans[step.Name] = step.Plan()
		}
	}
	return now.With(steps, plans)
}

// all yields each resource with its step's name.
func (d Desired) all(yield func(string, Resource) bool) {
	for _, step := range d {
		for _, r := range step.Resources {
			if !yield(step.Name, r) {
				return
			}
		}
	}
}

// Files yields each file with its step's name.
func (d Desired) Files() iter.Seq2[string, *resource.File] {
	return func(yield func(string, *resource.File) bool) {
		d.all(func(step string, r Resource) bool { return r.File == nil || yield(step, r.File) })
	}
}

// Services lists those that the steps name.
func (d Desired) Services() (services []resource.Service) {
	for _, r := range d.all {
		if r.Service != nil {
			services = append(services, *r.Service)
		}
	}
	return services
}

// Firewall is nil if no step asks for it.
func (d Desired) Firewall() *resource.Firewall {
	for _, r := range d.all {
		if r.Firewall != nil {
			return r.Firewall
		}
	}
	return nil
}

// Paths lists the files and directories.
func (d Desired) Paths() (paths []string) {
	for _, r := range d.all {
		if r.File != nil {
			paths = append(paths, r.File.Path)
		} else if r.Directory != nil {
			paths = append(paths, r.Directory.Path)
		}
	}
	return paths
}

// ByPath is for looking files up.
func (d Desired) ByPath() map[string]*resource.File {
	files := map[string]*resource.File{}
	for _, file := range d.Files() {
		files[file.Path] = file
	}
	return files
}

// Equal reports whether the two ask for the same of the node, whichever steps do.
func (d Desired) Equal(other Desired) bool { return slices.Equal(d.outline(), other.outline()) }

func (d Desired) outline() (parts []string) {
	for _, r := range d.all {
		switch {
		case r.File != nil:
			r.File = &resource.File{Path: r.File.Path, Content: r.File.Content, Mode: r.File.Mode, Owner: r.File.Owner}
		case r.Service != nil && r.Service.State != resource.Running:
			continue
		case r.Service != nil:
			r.Service = &resource.Service{Name: r.Service.Name}
		}
		encoded, _ := json.Marshal(r)
		parts = append(parts, string(encoded))
	}
	slices.Sort(parts)
	return parts
}

// Differing returns the digests of the files that d asks for and other does not, generated ones apart.
func (d Desired) Differing(other Desired) map[string]string {
	digests, others := map[string]string{}, other.ByPath()
	for _, file := range d.Files() {
		if twin := others[file.Path]; !file.Generated && (twin == nil || !bytes.Equal(twin.Content, file.Content)) {
			digests[file.Path] = Digest(file.Content)
		}
	}
	return digests
}

// Unexplained lists the files that differ between the two, other than by a rotation: by a secret, by
// what goes with a changed secret in its step, or by being generated.
func (d Desired) Unexplained(other Desired) (paths []string) {
	mine, theirs := d.ByPath(), other.ByPath()
	rotated := slices.Concat(d.outdatedSecrets(theirs), other.outdatedSecrets(mine))
	for step, file := range slices.Concat(d, other).Files() {
		a, b := mine[file.Path], theirs[file.Path]
		excused := func(f *resource.File) bool { return f != nil && (f.Keep || f.Generated || f.IsSecret()) }
		same := a != nil && b != nil && (bytes.Equal(a.Content, b.Content) || slices.Contains(rotated, step))
		if !same && !excused(a) && !excused(b) {
			paths = append(paths, file.Path)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// outdatedSecrets returns the steps that have a secret which the files of now do not hold.
func (d Desired) outdatedSecrets(now map[string]*resource.File) (steps []string) {
	for step, file := range d.Files() {
		twin := now[file.Path]
		if file.IsSecret() && !file.Keep && (twin == nil || !bytes.Equal(twin.Content, file.Content)) {
			steps = append(steps, step)
		}
	}
	return slices.Compact(steps)
}

// dropSecrets forgets the content of secret files that now differ. The other changed files of
// their steps go too, as a certificate must stay with its key.
func (d Desired) dropSecrets(now map[string]*resource.File) {
	outdated := d.outdatedSecrets(now)
	for step, file := range d.Files() {
		twin := now[file.Path]
		differs := twin == nil && file.IsSecret() || twin != nil && !bytes.Equal(twin.Content, file.Content)
		if differs && slices.Contains(outdated, step) {
			*file = resource.File{Path: file.Path, Keep: true, Secrecy: resource.Secret}
		}
	}
}
