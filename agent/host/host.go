// Package host is the machine being provisioned: its paths, files, services, kernel and accounts.
// Everything that differs between Linux and Windows is behind it.
package host

import (
	"context"
	"errors"
	"io/fs"
	"net/netip"
	"slices"
	"time"
)

// Host is the whole machine, for the engine. Steps get only its View.
type Host struct {
	Layout
	Files Files
	// System is nil when the files are only being rendered into a folder.
	System *System
}

// System is the running machine beyond its files.
type System struct {
	Services Services
	Kernel   Kernel
	Accounts Accounts
}

// View is what a step may see of the machine. It has no way to write.
type View struct {
	Layout
	Files    FileReader
	Services ServiceReader
	Accounts AccountReader
	Firewall FirewallReader
	// Managed lists, sorted, the files that earlier runs left in the agent's care. It is set only
	// during a run.
	Managed []string
	// HasRevision says that the node has a revision to go back to, so this run's changes may be undone.
	HasRevision bool
}

// View returns the read-only side of the host.
func (h Host) View() View {
	view := View{Layout: h.Layout, Files: h.Files, Services: folder{}, Accounts: folder{}, Firewall: folder{}}
	if h.System != nil {
		view.Services, view.Accounts, view.Firewall = h.System.Services, h.System.Accounts, h.System.Kernel
	}
	return view
}

// Wrote reports whether an earlier run wrote the file.
func (v View) Wrote(path string) bool { return slices.Contains(v.Managed, path) }

// Exists reports whether anything is at path.
func (v View) Exists(path string) bool {
	_, err := v.Files.Stat(path)
	return err == nil
}

// ReadIfPresent takes a missing file for an empty one.
func (v View) ReadIfPresent(path string) ([]byte, error) {
	content, err := v.Files.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return content, err
}

// ErrManagerAway marks a failure to talk to the service manager, which says nothing about the service.
var ErrManagerAway = errors.New("cannot reach the service manager")

// ServiceStatus is a service's state at one moment.
type ServiceStatus struct {
	Exists  bool
	Running bool
	// Starting is set while a start is under way; Retrying, while a dead service waits for its next.
	Starting, Retrying bool
	// Enabled says that it starts at boot; Static, that it has no such switch.
	Enabled, Static bool
	// Registered says that the manager holds its own copy of a definition of the agent's, which
	// Disable takes back; Altered, that what it holds differs from the service's files.
	Registered, Altered bool
	PID                 int
	// Since is when the latest process started.
	Since time.Time
	// Detail is the manager's own account of the state, for errors.
	Detail string
}

// ServiceReader looks at services. Names carry no suffix, except for units that are not services.
type ServiceReader interface {
	Status(ctx context.Context, name string) (ServiceStatus, error)
	// Log returns the last lines that the service wrote since the given time.
	Log(ctx context.Context, name string, since time.Time) ([]string, error)
}

// Services is the service manager. Start and Restart pick up changed service files themselves,
// and return once the manager has done the job.
type Services interface {
	ServiceReader
	Start(ctx context.Context, name string) error
	Restart(ctx context.Context, name string) error
	Stop(ctx context.Context, name string) error
	Enable(ctx context.Context, name string) error
	Disable(ctx context.Context, name string) error
}

// Kernel is the running kernel's settings, modules and firewall.
type Kernel interface {
	// Sysctl returns fs.ErrNotExist for a key that the kernel does not have.
	Sysctl(key string) (string, error)
	SetSysctl(key, value string) error
	HasModule(name string) bool
	LoadModule(ctx context.Context, name string) error
	FirewallReader
	// SetFirewall replaces the table in one transaction, so that nothing is open meanwhile.
	SetFirewall(closed []netip.AddrPort) error
}

// Account is a local user.
type Account struct {
	UID, GID int
	Groups   []string
	Home     string
	// Expires is set if the account or its password has an expiry.
	Expires bool
}

// AccountReader looks at local users.
type AccountReader interface {
	// Lookup returns fs.ErrNotExist for an unknown user.
	Lookup(name string) (Account, error)
}

// Accounts is the local user database.
type Accounts interface {
	AccountReader
	// AddSystemUser creates a user that cannot log in, with a group of the same name.
	AddSystemUser(ctx context.Context, name string) error
	AddToGroup(ctx context.Context, name, group string) error
	ClearExpiry(ctx context.Context, name string) error
}
