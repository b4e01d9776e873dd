package store

import (
	"errors"
	"slices"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/load"
)

// keptRevisions includes the one in effect.
const keptRevisions = 5

// History is what drift is measured against, and what a rollback returns to.
type History struct {
	// Source is what the latest run was given.
	Source Source `json:"source"`
	// Revisions have each been in effect, newest first. After a rollback, At is not 0.
	Revisions []Revision `json:"revisions,omitempty"`
	At        int        `json:"at,omitempty"`
	// Pending is what a run left in place without finishing: a first boot that failed, or one that awaits a reboot.
	Pending *Revision `json:"pending,omitempty"`
	// Underway is set before a change starts. A run that finds it set finishes the change or undoes it.
	Underway bool `json:"underway,omitempty"`
}

// Source lets the daemon repeat a run.
type Source struct {
	Request load.Request `json:"request"`
	Selection
	// Lost, if set, names what the run used that is not in the request. There is then nothing to repeat.
	Lost string `json:"lost,omitempty"`
	// Revision is what the request gave, and SecretDigests identify the secrets that came with it.
	Revision      string            `json:"revision,omitempty"`
	SecretDigests map[string]string `json:"secretDigests,omitempty"`

	// RolledBack keeps the daemon from applying that revision. If its name is unknown, it is the next one read.
	RolledBack bool `json:"rolledBack,omitempty"`
	// BadFiles has the digests of files that broke a service with no change of config, as a bad rotation does.
	BadFiles map[string]string `json:"badFiles,omitempty"`
}

// Selection names the steps that a run is limited to, or leaves out.
type Selection struct {
	Only []string `json:"only,omitempty"`
	Skip []string `json:"skip,omitempty"`
}

// IsPartial reports whether any step may be left out.
func (s Selection) IsPartial() bool { return len(s.Only)+len(s.Skip) > 0 }

// LeavesOut reports whether a run does without the step.
func (s Selection) LeavesOut(step string) bool {
	return slices.Contains(s.Skip, step) || len(s.Only) > 0 && !slices.Contains(s.Only, step)
}

// Revision is a config, and the resources that it gave.
type Revision struct {
	// Its Config is empty if an agent without revisions applied it.
	load.Revision
	// Found is set for the node as the agent found it. It has no config, and asks for no file.
	Found bool `json:"found,omitempty"`
	Selection
	// Secrets are the config's inline ones. Only the revision in effect has them.
	Secrets load.Secrets `json:"secrets,omitempty"`
	Settings
	AppliedAt time.Time `json:"appliedAt,omitzero"`
	Steps     Desired   `json:"steps"`
}

// Settings are the sections of a config that the daemon's loops go by, so that they need not read its sources.
type Settings struct {
	Daemon      config.Daemon      `json:"daemon,omitzero"`
	IMDS        config.IMDS        `json:"imds,omitzero"`
	Maintenance config.Maintenance `json:"maintenance,omitzero"`
	Health      config.Health      `json:"health,omitzero"`
	Rollout     *config.Rollout    `json:"rollout,omitempty"`
}

// SettingsOf picks them from a config.
func SettingsOf(c *config.NodeConfig) Settings {
	return Settings{Daemon: c.Daemon, IMDS: c.IMDS, Maintenance: c.Maintenance, Health: c.Health, Rollout: c.Rollout}
}

// Equal reports whether the record would hold the same for both.
func (s Source) Equal(other Source) bool {
	first, _ := seal(s)
	second, _ := seal(other)
	return slices.Equal(first, second)
}

// StraysFrom reports whether the run named other sources than the earlier one did, or only some steps.
func (s Source) StraysFrom(earlier Source) bool {
	return !slices.Equal(s.Request.Configs, earlier.Request.Configs) || slices.Contains(s.Request.Configs, "-") ||
		s.Request.IsDefault() != earlier.Request.IsDefault() || s.IsPartial()
}

// WithSecrets notes which secrets the request gave.
func (s Source) WithSecrets(secrets load.Secrets) Source {
	s.SecretDigests = map[string]string{}
	for key, value := range secrets {
		s.SecretDigests[key] = Digest([]byte(value))
	}
	return s
}

// Differs reports whether the other is another config, or has another value for one of its secrets.
func (s Source) Differs(other Source) bool {
	for key, value := range s.SecretDigests {
		if twin, known := other.SecretDigests[key]; known && twin != value {
			return true
		}
	}
	return s.Revision != other.Revision
}

// InEffect is the revision of the latest run that succeeded, or of the latest rollback. It may be nil.
func (h *History) InEffect() *Revision {
	if h.At >= len(h.Revisions) {
		return nil
	}
	return &h.Revisions[h.At]
}

// Current is what the node was last told to be. It may be nil.
func (h *History) Current() *Revision {
	if h.Pending != nil {
		return h.Pending
	}
	return h.InEffect()
}

// Desired is the current revision's resources, if there is one.
func (h *History) Desired() Desired {
	if current := h.Current(); current != nil {
		return current.Steps
	}
	return nil
}

// Settings are the current revision's.
func (h *History) Settings() Settings {
	if current := h.Current(); current != nil {
		return current.Settings
	}
	return Settings{}
}

// Commit ends a change with the revision in effect. No other revision keeps a secret that this one lacks.
func (h *History) Commit(revision Revision) {
	files, last := revision.Steps.ByPath(), h.InEffect()
	rotated := last == nil || last.Steps.outdatedSecrets(files) != nil
	switch {
	case last != nil && last.Name == revision.Name:
		revision.AppliedAt = last.AppliedAt
		*last = revision
	default:
		// The revisions that were rolled back go.
		earlier := slices.DeleteFunc(h.Revisions[h.At:], func(other Revision) bool { return other.Name == revision.Name })
		revision.AppliedAt = time.Now().UTC().Truncate(time.Second)
		h.Revisions, h.At = slices.Insert(earlier[:min(len(earlier), keptRevisions-1)], 0, revision), 0
	}
	h.Pending, h.Underway = nil, false
	for i := range h.Revisions {
		// One without a config cannot be planned again, so it stays whole until a secret changes.
		if other := &h.Revisions[i]; i != h.At && (other.Config != "" || rotated) {
			other.Secrets = nil
			other.Steps.dropSecrets(files)
		}
	}
}

// StartFrom is for a node that has none of the agent's files. Its state is nil unless it works as it is.
func (h *History) StartFrom(found *Revision) {
	switch now := h.InEffect(); {
	case found != nil && now == nil:
		h.Revisions, h.At = []Revision{*found}, 0
	case found == nil && now != nil && now.Found:
		h.Revisions, h.At = nil, 0
	}
}

// DropFoundIfGone ends a change. If that has removed a file for good, such as a credential, the node cannot be
// as it was found again.
func (r *Record) DropFoundIfGone() {
	for path := range r.Undo.Files {
		if r.Aside(path) != "" {
			r.Revisions = slices.DeleteFunc(r.Revisions, func(revision Revision) bool { return revision.Found })
		}
	}
}

func (h *History) all() []Revision {
	if h.Pending == nil {
		return h.Revisions
	}
	return append([]Revision{*h.Pending}, h.Revisions...)
}

// ForgetMachine drops all that was true only of the VM that this disk came from.
func (r *Record) ForgetMachine() error {
	r.Revisions, r.At, r.Pending, r.Undo = nil, 0, nil, Undo{}
	clear(r.Sysctls)
	err := errors.Join(r.node.RemoveAll(r.path(actions)), r.node.RemoveAll(r.path(setAside)))
	return errors.Join(host.DiskFault(err), r.SaveHistory())
}
