package agent

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"regexp"
	"slices"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
)

// keptStates bounds the history, the present state included.
const keptStates = 5

// history is what drift is measured against, and what a rollback returns to. Its format is
// covered by the state's version.
type history struct {
	// Current is what the latest run of each step asked for.
	Current snapshot `json:"current"`
	// Good are the states of whole, successful runs, newest first.
	Good []snapshot `json:"good"`

	node   host.Host
	onDisk []byte
	// lost is set if the file was corrupt.
	lost bool
}

func historyPath(layout host.Layout) string {
	return layout.Join(layout.Paths.StateDir, "history.json")
}

// loadHistory takes a corrupt file for an empty history: the next run starts a new one.
func loadHistory(node host.Host) (*history, error) {
	h := &history{node: node}
	content, err := node.Files.ReadFile(historyPath(node.Layout))
	if errors.Is(err, fs.ErrNotExist) {
		content, err = h.encode()
	}
	if h.lost = !unseal(content, h); h.lost {
		h.clear()
	}
	h.onDisk = content
	return h, diskError(err)
}

func (h *history) clear() { h.Current, h.Good = nil, nil }

func (h *history) isSound() bool {
	return !slices.ContainsFunc(append([]snapshot{h.Current}, h.Good...), func(s snapshot) bool { return !s.isSound(h.node.Layout) })
}

func (h *history) encode() ([]byte, error) {
	content, err := json.Marshal(h)
	if err != nil {
		return nil, err
	}
	return seal(content), nil
}

func (h *history) save() error {
	content, err := h.encode()
	if err != nil || bytes.Equal(content, h.onDisk) {
		return err
	}
	if err := h.node.Files.WriteFile(historyPath(h.node.Layout), content, private); err != nil {
		return diskError(err)
	}
	h.onDisk = content
	return nil
}

// isGood reports whether the node is on the state of its last whole, successful run.
func (h *history) isGood() bool { return len(h.Good) > 0 && h.Good[0].digest() == h.Current.digest() }

// markGood keeps the current state. One that differs only by a renewed key replaces its twin.
func (h *history) markGood() {
	paths := h.node.Paths
	if len(h.Good) > 0 && h.Good[0].fingerprint(paths) == h.Current.fingerprint(paths) {
		h.Good = h.Good[1:]
	}
	// A secret that is rotated stays, for a rollback. One that the config gave up must not, and a
	// state cannot be restored without it.
	current := h.Current.files()
	h.Good = slices.DeleteFunc(h.Good, func(state snapshot) bool {
		return slices.ContainsFunc(state, func(step savedStep) bool {
			return slices.ContainsFunc(step.Files, func(file savedFile) bool {
				now := current[file.Path]
				return file.isPrivate() && (now == nil || !now.Keep && (!now.isPrivate() || dropsSecret(file.Text, now.Text)))
			})
		})
	})
	h.Good = slices.Insert(h.Good[:min(len(h.Good), keptStates-1)], 0, h.Current)
}

var secretField = regexp.MustCompile(`(?i)"(\w*(?:secret|password))":\s*"([^"]+)"`)

// dropsSecret reports whether a JSON file has lost a secret field, as azure.json does when a pool
// moves to a managed identity. aks-engine writes "msi" in place of the secret then.
func dropsSecret(before, after string) bool {
	fields := func(text string) (names []string) {
		for _, match := range secretField.FindAllStringSubmatch(text, -1) {
			if match[2] != "msi" {
				names = append(names, match[1])
			}
		}
		return names
	}
	kept := fields(after)
	return slices.ContainsFunc(fields(before), func(name string) bool { return !slices.Contains(kept, name) })
}

// forget drops every version of the file but the one that the plan asks for.
func (h *history) forget(path string, plan resource.Plan) {
	for _, state := range append([]snapshot{h.Current}, h.Good...) {
		saved := state.file(path)
		if saved == nil {
			continue
		}
		stillWanted := slices.ContainsFunc(plan.Resources, func(wanted resource.Resource) bool {
			file, isFile := wanted.(resource.File)
			return isFile && file.Path == path && bytes.Equal(file.Content, saved.resource().Content)
		})
		if !stillWanted {
			*saved = savedFile{Path: path, Keep: true}
		}
	}
}
