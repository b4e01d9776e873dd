package document

import (
	"path/filepath"

	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/config"
)

// Source is one input.
type Source struct {
	// Name stands for the source in messages.
	Name string
	// Dir is the base of relative paths. Empty means the working directory.
	Dir string
	// Data is the content as it was saved.
	Data []byte

	// Built is the document of a source that was made in code, in place of Data.
	Built *yaml.Node
	// Exposed marks user data, which any process on the VM can read.
	Exposed bool
	// IsPart marks a part of a MIME document, which is not taken apart again.
	IsPart bool
	// Notes are findings about what the source was made from.
	Notes config.Findings
	// Variables answer the {env} references of this source and of later ones, ahead of the environment.
	Variables map[string]string
	// Incomplete marks a source that is only for showing: a required field that no layer sets is then a warning.
	Incomplete bool
	// JoinDir is the working directory of `agent join`. It marks a source to be read as kubeadm join would.
	JoinDir string
	// DryRun marks a source that nothing is changed by, and which may therefore ask for that.
	DryRun bool
}

// WithVariables returns the source with those Variables.
func (s Source) WithVariables(variables map[string]string) Source {
	s.Variables = variables
	return s
}

// Abs resolves a path that the source names.
func (s Source) Abs(path string) (string, error) {
	if path == "" || config.IsAbsolute(path) {
		return path, nil
	}
	return filepath.Abs(filepath.Join(s.Dir, path))
}
