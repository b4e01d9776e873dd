package pacing

import (
	"encoding/json"
	"slices"

	"azure-node-agent/agent/cluster/pool"
	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/store"
	"azure-node-agent/steps"
)

// change is what needs a slot: a revision, or an edit of the cluster's kubelet-config. The zero value is none.
type change struct {
	// Name is the same on every node of the pool, and Edit also on one that has a layer of its own.
	Name    string         `json:"name,omitempty"`
	Edit    pool.Edit      `json:"edit,omitzero"`
	Rollout config.Rollout `json:"rollout,omitzero"`
	// KubeletConfig is set if the change is to take that. It is then no revision.
	KubeletConfig string `json:"kubeletConfig,omitempty"`
}

func kubeletConfigChange(content string, rollout config.Rollout) change {
	name := pool.KubeletConfigPrefix + store.Digest([]byte(content))[:10]
	return change{Name: name, Rollout: rollout.WithDefaults(), KubeletConfig: content}
}

func (c change) isRevision() bool { return c.KubeletConfig == "" }

// hasBegun reports whether a run has started on the change, and it has not been undone.
func (c change) hasBegun(node host.View, record *store.Record) bool {
	if c.isRevision() {
		return record.Source.Revision == c.Name && !record.Source.RolledBack &&
			(isUnfinished(record) || c.isInEffect(node, record))
	}
	return steps.KubeletConfigCopy(node) == c.KubeletConfig
}

func (c change) isInEffect(node host.View, record *store.Record) bool {
	if c.isRevision() {
		return record.InEffect() != nil && record.InEffect().Name == c.Name
	}
	return steps.KubeletConfigCopy(node) == c.KubeletConfig
}

// isRefused reports whether the engine has rolled the revision back, and does not try it again.
func (c change) isRefused(record *store.Record) bool {
	return record.Source.RolledBack && record.Source.Revision == c.Name
}

func isUnfinished(record *store.Record) bool { return record.Underway || record.Pending != nil }

// phase is how far a turn has come. In all but the first, the node has a slot.
type phase string

const (
	queueing phase = ""
	draining phase = "draining"
	applying phase = "applying"
	soaking  phase = "soaking"
	halting  phase = "halting"
	leaving  phase = "leaving"
)

// turn is kept on the disk, so that it outlasts the daemon and a reboot.
type turn struct {
	change
	Phase phase `json:"phase,omitempty"`
	// Asked is set before the first request for a slot, and Cordoned before the drain. Both must be taken back.
	Asked    bool `json:"asked,omitempty"`
	Cordoned bool `json:"cordoned,omitempty"`
	// Before is what a failure returns the node to.
	Before struct {
		Revision      string `json:"revision,omitempty"`
		KubeletConfig string `json:"kubeletConfig,omitempty"`
		Ready         bool   `json:"ready,omitempty"`
	} `json:"before,omitzero"`
	// Failure is why the change failed here. It outlasts the turn, so that the node tries again once the halt is lifted.
	Failure string `json:"failure,omitempty"`
}

func (t turn) holdsSlot() bool { return t.Phase != queueing }

// goesBackTo reports whether the other change only takes this one back. That needs no word from the API server,
// from which this change may have cut the node off.
func (t turn) goesBackTo(other change) bool {
	return (t.Phase == applying || t.Phase == soaking) && other.Name == t.Before.Revision
}

// readTurn takes a damaged file for none. A slot that it told of goes silent, which stops the pool.
func readTurn(node host.Host) turn {
	content, _ := node.Files.ReadFile(node.RolloutTurn())
	var t turn
	if json.Unmarshal(content, &t) != nil || !config.IsPoolName(t.Rollout.Pool) || t.Rollout.MaxUnavailable < 1 ||
		!slices.Contains([]phase{queueing, draining, applying, soaking, halting, leaving}, t.Phase) {
		return turn{}
	}
	return t
}

func (t turn) save(node host.Host) error {
	path := node.RolloutTurn()
	if !t.holdsSlot() && !t.Asked && t.Failure == "" {
		if !node.View().Exists(path) {
			return nil
		}
		return node.Files.Remove(path)
	}
	content, err := json.Marshal(t)
	if err != nil {
		return err
	}
	return node.Files.WriteFile(path, content, host.Attributes{Mode: 0o600})
}

// needsUndo leaves alone a node that the engine has put back already, or that someone has since changed by hand.
func (t turn) needsUndo(node host.View, record *store.Record) bool {
	if !t.isRevision() {
		return steps.KubeletConfigCopy(node) != t.Before.KubeletConfig
	}
	now := record.InEffect()
	return now != nil && now.Name != t.Before.Revision && (now.Name == t.Name || record.Source.Revision == t.Name)
}
