package report

import (
	"time"

	"azure-node-agent/agent/store"
)

// Revisions lists those that a node can return to, newest first.
type Revisions struct {
	Revisions []Revision `json:"revisions"`
}

// Revision is one of them.
type Revision struct {
	Name string `json:"revision"`
	// AppliedAt is unknown for a state from an agent that had no revisions.
	AppliedAt time.Time `json:"appliedAt,omitzero"`
	InEffect  bool      `json:"inEffect"`
}

// RevisionsOf says what may be shown of a history.
func RevisionsOf(history *store.History) Revisions {
	list := []Revision{}
	for i, revision := range history.Revisions {
		list = append(list, Revision{revision.Name, revision.AppliedAt, i == history.At && history.Pending == nil})
	}
	return Revisions{list}
}
