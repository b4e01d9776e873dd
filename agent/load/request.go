// Package load decides which sources make the config, for every command and the daemon. It keeps
// what cannot be read twice, so that any run can be repeated, and it turns a config into a revision.
package load

import (
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// UserData is the name of the source that is the VM's user data.
const UserData = "imds:"

// Request is what a run was given. The zero value means the default files. The form that Load
// returns can be stored as JSON and loaded again, after a reboot too. It holds secrets.
type Request struct {
	// Configs are files, folders, "-" or UserData. A later one wins.
	Configs []string `json:"configs,omitempty"`
	// IMDSFile is a recorded answer to use in place of IMDS.
	IMDSFile string `json:"imdsFile,omitempty"`
	// CSE makes aks-engine's inputs the first layers.
	CSE *CSE `json:"cse,omitempty"`
	// Join makes the last layers.
	Join Join `json:"join,omitzero"`
	// ByDaemon is set if Configs are the daemon's own flags.
	ByDaemon bool `json:"byDaemon,omitempty"`

	// Environment holds the run's proxy and SSL_CERT_* variables.
	Environment map[string]string `json:"environment,omitempty"`
	// Kept is this package's own.
	Kept kept `json:"kept,omitzero"`
}

// IsDefault reports whether the config is the default files and nothing else.
func (r Request) IsDefault() bool { return len(r.Configs) == 0 && r.CSE == nil && !r.Join.given() }

// ForDaemon returns what a daemon with these flags loads, when r is the latest run's request or
// the zero one. The daemon's configs count only if that run named no source. Nothing of the
// daemon's own environment is kept, so it follows whatever that holds at its next start.
func (r Request) ForDaemon(configs []string, imdsFile string) Request {
	if r.ByDaemon || r.IsDefault() {
		r.Configs, r.ByDaemon = slices.Clone(configs), len(configs) > 0
	}
	if imdsFile != "" {
		r.IMDSFile = imdsFile
	}
	r.Kept.Repeat = true
	return r
}

// borrowed are the variables that this process has from a request.
var borrowed sync.Map

// SetEnvironment gives this process those of the run's variables that it does not have itself.
func (r Request) SetEnvironment() {
	for name := range borrowed.Range {
		if _, still := r.Environment[name.(string)]; !still {
			_ = os.Unsetenv(name.(string))
			borrowed.Delete(name)
		}
	}
	for name, value := range r.Environment {
		_, set := os.LookupEnv(name)
		if _, isBorrowed := borrowed.Load(name); isBorrowed || !set {
			borrowed.Store(name, nil)
			_ = os.Setenv(name, value)
		}
	}
}

// absolute names a source from any working directory. If that is gone, the name stays as it is.
func absolute(name string) string {
	if name == "" || name == "-" || name == UserData {
		return name
	}
	if whole, err := filepath.Abs(name); err == nil {
		return whole
	}
	return name
}
