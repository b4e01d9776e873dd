package daemon

import (
	"encoding/json"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/store"
)

// Notes is what the daemon has to add to the last run's report.
type Notes struct {
	// Problem says why the config is not applied.
	Problem string `json:"problem,omitempty"`
	// Waiting is the latest reason why it cannot be read or tried yet.
	Waiting string `json:"waiting,omitempty"`
	// Rollout says how far the node's turn at a change of its pool has come.
	Rollout string `json:"rollout,omitempty"`
	// DriftProblem says why drift cannot be measured or repaired.
	DriftProblem string `json:"driftProblem,omitempty"`
	// Repairs counts the changes made for drift since the daemon started.
	Repairs int `json:"repairs,omitempty"`
}

func notesPath(layout host.Layout) string { return layout.Join(layout.Paths.StateDir, "daemon.json") }

// ReadNotes returns the daemon's latest notes, or none.
func ReadNotes(node host.View) (notes Notes) {
	content, _ := node.Files.ReadFile(notesPath(node.Layout))
	_ = json.Unmarshal(content, &notes)
	return notes
}

func (d *daemon) saveNotes() {
	node := d.Engine.Host
	if ReadNotes(node.View()) == d.notes {
		return
	}
	content, err := json.Marshal(d.notes)
	if err == nil {
		err = store.MakeDir(node)
	}
	if err == nil {
		err = node.Files.WriteVolatile(notesPath(node.Layout), content, host.Attributes{Mode: 0o600})
	}
	if err != nil {
		d.Engine.Log.Warnf("cannot save the daemon's notes: %v", err)
	}
}
