package agent

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
)

// stateVersion changes only with a migration from every earlier one. testdata holds a state file
// of each released version.
const stateVersion = 1

// state is what cannot be learned by looking at the node. It never says that work is done, except
// for actions, which leave nothing to compare.
type state struct {
	Version int                  `json:"version"`
	Files   map[string]ownedFile `json:"files"`
	// Directories, sorted, were created to hold those files.
	Directories []string `json:"directories,omitempty"`
	// OwedRestarts maps a service to the files that have changed under it.
	OwedRestarts map[string][]string `json:"owedRestarts"`
	// Actions maps step/action to the digest of the definition that last succeeded.
	Actions map[string]string `json:"actions"`
	// Origin is where the latest run's config came from.
	Origin Origin `json:"origin,omitzero"`
	// Rejected is the fingerprint of the input that was last rolled back.
	Rejected string `json:"rejected,omitempty"`

	node   host.Host
	onDisk []byte
	// recovering is set when the state was lost: files are taken to be the agent's own, and every
	// restart to be owed.
	recovering bool
}

type ownedFile struct {
	Step     string   `json:"step"`
	Restarts []string `json:"restarts,omitempty"`
	// Digests are of the agent's own latest versions, to tell them from an edit.
	Digests  []string      `json:"sha256"`
	Original *originalFile `json:"original,omitempty"`
}

// originalFile describes the file that the agent replaced. Its content is among the backups.
type originalFile struct {
	host.Attributes
	Link string `json:"link,omitempty"`
}

func statePath(layout host.Layout) string { return layout.Join(layout.Paths.StateDir, "state.json") }

// loadState starts afresh from a corrupt file, with a notice, and refuses a newer agent's.
func loadState(node host.Host) (s *state, notice string, err error) {
	path := statePath(node.Layout)
	content, err := node.Files.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		s = newState(node)
		s.onDisk, err = s.encode()
		return s, "", err
	} else if err != nil {
		return nil, "", diskError(err)
	}

	var header struct {
		Version int `json:"version"`
	}
	if json.Unmarshal(content, &header) == nil && header.Version > stateVersion {
		return nil, "", fault.New(fault.State, "%s has format %d, and this agent reads up to %d", path, header.Version, stateVersion).
			Fix("install the agent that wrote it, or a later one; nothing was changed")
	}
	s = newState(node)
	if unseal(content, s) && header.Version >= 1 {
		s.onDisk = content
		return s, "", nil
	}

	s = newState(node)
	s.recovering = true
	notice = fmt.Sprintf("%s is corrupt and was copied to %[1]s.corrupt; services restart once, and hooks run again", path)
	return s, notice, diskError(node.Files.WriteFile(path+".corrupt", content, private))
}

func (s *state) isSound() bool {
	for path, owned := range s.Files {
		if !isFilePath(s.node.Layout, path) || len(owned.Digests) == 0 {
			return false
		}
	}
	isRelative := func(dir string) bool { return !s.node.IsAbs(dir) }
	return s.Files != nil && s.OwedRestarts != nil && s.Actions != nil && !slices.ContainsFunc(s.Directories, isRelative)
}

func newState(node host.Host) *state {
	return &state{
		Version: stateVersion, node: node,
		Files: map[string]ownedFile{}, OwedRestarts: map[string][]string{}, Actions: map[string]string{},
	}
}

func (s *state) encode() ([]byte, error) {
	content, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return nil, err
	}
	return seal(append(content, '\n')), nil
}

// save writes the state if it has changed.
func (s *state) save() error {
	content, err := s.encode()
	if err != nil || bytes.Equal(content, s.onDisk) {
		return err
	}
	if err := s.node.Files.WriteFile(statePath(s.node.Layout), content, private); err != nil {
		return diskError(err)
	}
	s.onDisk = content
	return nil
}

func (s *state) owe(path string, services []string) {
	for _, service := range services {
		s.OwedRestarts[service] = insertSorted(s.OwedRestarts[service], path)
	}
}

// settle records that the service has read those files.
func (s *state) settle(service string, paths []string) {
	read := sets.New(paths...)
	s.OwedRestarts[service] = slices.DeleteFunc(s.OwedRestarts[service], read.Has)
	if len(s.OwedRestarts[service]) == 0 {
		delete(s.OwedRestarts, service)
	}
}

func (s *state) noteDirs(dirs []string) {
	for _, dir := range dirs {
		s.Directories = insertSorted(s.Directories, dir)
	}
}

func insertSorted(set []string, item string) []string {
	if i, present := slices.BinarySearch(set, item); !present {
		return slices.Insert(set, i, item)
	}
	return set
}
