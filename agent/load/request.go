// Package load decides which sources make the config, for every command and the daemon. It keeps
// what cannot be read twice, so that any run can be repeated, and it turns a config into a revision.
package load

import (
	"os"
	"path/filepath"
	"slices"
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
	// CSE makes the first layers and Join the last. Both are stored as those layers.
	CSE  *CSE `json:"-"`
	Join Join `json:"-"`
	// Kubeadm is set for `agent join`.
	Kubeadm *Kubeadm `json:"kubeadm,omitempty"`
	// DryRun is set if nothing will be changed, so a config may ask for that.
	DryRun bool `json:"-"`
	// ByDaemon is set if Configs are the daemon's own flags.
	ByDaemon bool `json:"byDaemon,omitempty"`
	// FromUserData has user data stand in for the default config file while there is none.
	// OfferUserData does so only if user data sets daemon.provisionAtBoot.
	FromUserData  bool `json:"fromUserData,omitempty"`
	OfferUserData bool `json:"-"`

	// Repeat is set if this process's environment is not the run's.
	Repeat bool `json:"repeat,omitempty"`
	// Asked is set if someone has called for that repeat, and so vouches for the sources as they are now.
	Asked bool `json:"-"`
	// Environment holds the run's proxy and SSL_CERT_* variables.
	Environment        map[string]string `json:"environment,omitempty"`
	Kept               kept              `json:"kept,omitempty"`
	NoCloudCredentials bool              `json:"noCloudCredentials,omitempty"`
}

// IsDefault reports whether the config is the default files and nothing else.
func (r Request) IsDefault() bool {
	return len(r.Configs) == 0 && r.CSE == nil && r.Kubeadm == nil && !r.Join.given() &&
		!r.Kept[cseKey].Once && !r.Kept[joinKey].Once
}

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
	r.Repeat = true
	return r
}

var (
	networkVariables = []string{
		"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR",
	}
	startedWith = networkEnvironment()
)

func networkEnvironment() map[string]string {
	variables := map[string]string{}
	for _, name := range networkVariables {
		if value, set := os.LookupEnv(name); set {
			variables[name] = value
		}
	}
	return variables
}

// SetEnvironment gives this process those of the run's variables that it did not start with.
func (r Request) SetEnvironment() {
	for _, name := range networkVariables {
		if _, own := startedWith[name]; !own && r.Environment[name] == "" {
			_ = os.Unsetenv(name)
		} else if !own {
			_ = os.Setenv(name, r.Environment[name])
		}
	}
}

// absolute names a source from any working directory. If that is gone, the name stays as it is.
func absolute(name string) string {
	if whole, err := filepath.Abs(name); err == nil && name != "" && name != "-" && name != UserData {
		return whole
	}
	return name
}
