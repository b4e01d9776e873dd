package systemd

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
	godbus "github.com/godbus/dbus/v5"

	"azure-node-agent/agent/host"
)

const (
	// A daemon-reload that was put off comes once the service has had this long to start.
	reloadDelay   = 3 * time.Second
	reloadTimeout = 30 * time.Second
	// If the agent has died by then, a transient timer of this name makes the reload.
	backstopDelay = 10 * time.Second
	backstop      = "azure-node-agent-reload"
)

// refresh makes sure that the unit's next start runs what its files say. If it does so without a
// daemon-reload, refresh leaves that for putOffReload.
func refresh(ctx context.Context, conn *dbus.Conn, u *unit) (reloadDue bool, err error) {
	if !u.isStale() {
		return false, nil
	}
	if startsTheSame(ctx, conn, u) {
		return true, nil
	}
	return false, reload(ctx, conn)
}

func reload(ctx context.Context, conn *dbus.Conn) error {
	if err := conn.ReloadContext(ctx); err != nil {
		return fmt.Errorf("daemon-reload: %w", err)
	}
	return nil
}

// putOffReload comes before a start counts as done, so that no crash of the agent can lose the reload.
func (m *Manager) putOffReload(ctx context.Context, conn *dbus.Conn) error {
	err := armBackstop(ctx, conn)
	if err != nil && !isBusError(err, "org.freedesktop.systemd1.UnitExists") {
		return reload(ctx, conn)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.lateReload == nil {
		m.lateReload = time.AfterFunc(reloadDelay, m.reloadIfPutOff)
	}
	return nil
}

func armBackstop(ctx context.Context, conn *dbus.Conn) error {
	systemctl, err := exec.LookPath("systemctl")
	if err != nil {
		return err
	}
	timer := []dbus.Property{
		{Name: "OnActiveSec", Value: godbus.MakeVariant(uint64(backstopDelay.Microseconds()))},
		{Name: "AccuracyUSec", Value: godbus.MakeVariant(uint64(time.Second.Microseconds()))},
		{Name: "RemainAfterElapse", Value: godbus.MakeVariant(false)},
	}
	service := []dbus.PropertyCollection{{
		Name:       backstop + ".service",
		Properties: []dbus.Property{dbus.PropExecStart([]string{systemctl, "daemon-reload"}, false)},
	}}
	_, err = conn.StartTransientUnitAux(ctx, backstop+".timer", "fail", timer, service, nil)
	return err
}

// reloadIfPutOff may fail without harm: the service runs as it should, and the backstop is still set.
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
	_ = m.call(ctx, func(conn *dbus.Conn) error {
		if err := reload(ctx, conn); err != nil {
			return err
		}
		return runJob(ctx, conn, backstop+".timer", (*dbus.Conn).StopUnitContext)
	})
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
