// Package resource holds the few kinds of thing that a step can ask for. They only describe;
// the engine compares them with the host and makes the changes. The record stores them as JSON.
package resource

import (
	"context"
	"io/fs"
	"net/netip"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/plaintext"
)

// Resource is one of the kinds in this package.
type Resource interface{ resource() }

// File is a file with exactly this content. Missing parent directories are created.
type File struct {
	Path    string          `json:"path"`
	Content plaintext.Bytes `json:"content,omitempty"`
	Mode    fs.FileMode     `json:"mode,omitempty"`
	// Owner is a user, whose own group the file gets too. Default: root.
	Owner string `json:"owner,omitempty"`
	// Restarts names the services that read the file only when they start.
	Restarts []string `json:"restarts,omitempty"`
	Secrecy  Secrecy  `json:"secrecy,omitempty"`
	// Show turns a version of the file, the one found on disk too, into text that is safe to print.
	// Without it, diffs leave out the content of a file that is secret or private.
	Show func(content []byte) string `json:"-"`
	// Generated says that the content is the agent's own making and no config's, as a new key is.
	Generated bool `json:"generated,omitempty"`
	// NamesServer says that the file tells the node which server to reach. A server that is out of
	// reach after the file has changed is then the change's fault.
	NamesServer bool `json:"namesServer,omitempty"`
	// MeansSuccess says that others take the file as word that a run has succeeded. No undo writes it.
	MeansSuccess bool `json:"meansSuccess,omitempty"`
	// Mark is how the agent's versions begin, in a file that it builds from the image's. A version
	// without it is no edit but a new original, as after a package upgrade.
	Mark string `json:"mark,omitempty"`
	// Keep leaves the file as it is, and the agent's if it was. It is for a step that cannot work
	// out the content this time.
	Keep bool `json:"keep,omitempty"`
	// Absent removes the file whoever wrote it, and keeps no copy once the run has succeeded. A file
	// that the agent wrote needs no such request: it goes when its step stops asking for it.
	Absent bool `json:"-"`
	// HandOver writes the file for another program to own from then on: it is not pruned or repaired.
	HandOver bool `json:"-"`
	// Link makes a file that is handed over a link to this path.
	Link string `json:"-"`
	// Amends changes or removes a file that another step answers for. The graph must order the
	// two, and the other step remains its owner.
	Amends bool `json:"-"`
}

// Secrecy says whether a file holds a secret. Of such a file the agent keeps no earlier version.
type Secrecy int

// A file that ordinary users may not read counts as secret, unless its step knows better.
const (
	SecretIfPrivate Secrecy = iota
	Secret
	NotSecret
)

// IsSecret reports whether the file holds a secret.
func (f File) IsSecret() bool {
	return f.Secrecy == Secret || f.Secrecy == SecretIfPrivate && f.Mode != 0 && f.Mode&0o004 == 0
}

// Directory is a directory that must exist.
type Directory struct {
	Path string `json:"path"`
	// Mode and Owner are enforced if Mode is set. Otherwise any directory will do.
	Mode  fs.FileMode `json:"mode,omitempty"`
	Owner string      `json:"owner,omitempty"`
}

// Service is a service, or another kind of systemd unit.
type Service struct {
	Name  string       `json:"name"`
	State ServiceState `json:"state,omitempty"`
	// Code is the exit code if the service cannot be brought to that state. Default: fault.ServiceStart.
	Code fault.Code `json:"code,omitempty"`
	// Binary, if set, is the service's program. Replacing it counts as a change to its files.
	Binary string `json:"binary,omitempty"`
}

// ServiceState is what a service should be doing.
type ServiceState int

// The states. The record holds their numbers, so a new one goes last.
const (
	// Running is started now and at boot, and restarted when its files change.
	Running ServiceState = iota
	// Refreshed is restarted when its files change, if it runs, and otherwise left alone.
	Refreshed
	// Stopped is not running now. Whether it starts at boot is left alone.
	Stopped
	// Disabled is not running now, and does not start at boot.
	Disabled
)

// Sysctl is a setting of the running kernel. A File makes it last.
type Sysctl struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// KernelModule is a module that is loaded or built in. A File makes it last.
type KernelModule struct {
	Name string `json:"name"`
}

// Firewall is the agent's own table in the running kernel. Only one step may ask for it, and it goes when none does.
type Firewall struct {
	// Closed are the IPv4 addresses and TCP ports that pods may not reach, unless they are on the host's network.
	Closed []netip.AddrPort `json:"closed,omitempty"`
}

// User is a local account.
type User struct {
	Name string
	// System creates the user if it is missing. Any other user must exist.
	System       bool
	Groups       []string
	NeverExpires bool
}

// Action is a change that is none of the other kinds. A dry run shows it and does not run it.
type Action struct {
	// Name is shown, so it holds no secret.
	Name string
	Run  func(ctx context.Context) error
	// Once, if set, is the action's definition: after one success it is not run again until that
	// changes. Without it the action runs whenever a step asks for it.
	Once string
	// EveryBoot makes Once count for one boot only.
	EveryBoot bool
}

// Check waits for, or verifies, something on the running node. It changes nothing, and is not run
// by a dry run.
type Check struct {
	Name string
	Run  func(ctx context.Context) error
}

func (File) resource()         {}
func (Directory) resource()    {}
func (Service) resource()      {}
func (Sysctl) resource()       {}
func (KernelModule) resource() {}
func (Firewall) resource()     {}
func (User) resource()         {}
func (Action) resource()       {}
func (Check) resource()        {}
