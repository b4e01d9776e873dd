package systemd

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"

	"azure-node-agent/agent/host"
)

const (
	// A daemon-reload that was put off comes once the service has had this long to start.
	reloadDelay   = 3 * time.Second
	reloadTimeout = 30 * time.Second
)

// refresh makes sure that the unit's next start runs what its files say.
func (m *Manager) refresh(ctx context.Context, conn *dbus.Conn, u *unit) error {
	if !u.isStale() {
		return nil
	}
	if startsTheSame(ctx, conn, u) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.lateReload == nil {
			m.lateReload = time.AfterFunc(reloadDelay, m.reloadIfPutOff)
		}
		return nil
	}
	if err := conn.ReloadContext(ctx); err != nil {
		return fmt.Errorf("daemon-reload: %w", err)
	}
	return nil
}

// reloadIfPutOff may fail without harm: the service runs as it should, and a start that needs the
// reload makes its own.
func (m *Manager) reloadIfPutOff() {
	m.mu.Lock()
	timer := m.lateReload
	m.lateReload = nil
	m.mu.Unlock()
	if timer == nil {
		return
	}
	timer.Stop()
	ctx, cancel := context.WithTimeout(context.Background(), reloadTimeout)
	defer cancel()
	_ = m.call(ctx, func(conn *dbus.Conn) error { return conn.ReloadContext(ctx) })
}

// isStale reports whether systemd holds an outdated definition of the unit.
func (u *unit) isStale() bool {
	if u.LoadState != "loaded" || property[bool](u, "Unit", "NeedDaemonReload") {
		return true
	}
	// NeedDaemonReload misses a new drop-in directory, and a new unit that shadows the loaded one.
	own := filepath.Join(host.UnitDir, u.Name)
	if isPlainFile(own) && property[string](u, "Unit", "FragmentPath") != own {
		return true
	}
	dropIns, _ := filepath.Glob(own + ".d/[^.]*.conf")
	known := property[[]string](u, "Unit", "DropInPaths")
	return slices.ContainsFunc(dropIns, func(path string) bool { return !slices.Contains(known, path) })
}
