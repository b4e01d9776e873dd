// Package resource holds the few kinds of thing that a step can ask for. They only describe;
// the engine compares them with the host and makes the changes.
package resource

import (
	"context"
	"io/fs"

	"azure-node-agent/agent/fault"
)

// Resource is one of the kinds in this package.
type Resource interface{ resource() }

// File is a file with exactly this content. Missing parent directories are created.
type File struct {
	Path    string
	Content []byte
	Mode    fs.FileMode
	// Owner is a user, whose own group the file gets too. Default: root.
	Owner string
	// Restarts names the services that read the file only when they start.
	Restarts []string
	// Show turns a version of the file, the one found on disk too, into text that is safe to print.
	// Without it, diffs leave out the content of a file that ordinary users may not read.
	Show func(content []byte) string
	// Absent removes the file whoever wrote it, and keeps no copy. A file that the agent wrote
	// needs no such request: it goes when its step stops asking for it.
	Absent bool
	// Keep leaves the file as it is, and the agent's if it was. It is for a step that cannot work
	// out the content this time.
	Keep bool
	// HandOver writes the file for another program to own from then on: it is not backed up,
	// pruned or rolled back.
	HandOver bool
	// Amends changes or removes a file that another step answers for. The graph must order the
	// two, and the other step remains its owner.
	Amends bool
}

// Directory is a directory that must exist.
type Directory struct {
	Path string
	// Mode and Owner are enforced if Mode is set. Otherwise any directory will do.
	Mode  fs.FileMode
	Owner string
}

// Service is a service, or another kind of systemd unit.
type Service struct {
	Name  string
	State ServiceState
	// Code is the exit code if the service cannot be brought to that state. Default: fault.ServiceStart.
	Code fault.Code
	// Binary, if set, is the service's program. Replacing it counts as a change to its files.
	Binary string
}

// ServiceState is what a service should be doing.
type ServiceState int

// The states.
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
	Key, Value string
}

// KernelModule is a module that is loaded or built in. A File makes it last.
type KernelModule struct {
	Name string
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
func (User) resource()         {}
func (Action) resource()       {}
func (Check) resource()        {}
