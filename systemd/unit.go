package systemd

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"

	"azure-node-agent/agent/host"
)

// unit asks systemd about one unit, a property at a time. Asking for all of them at once, or about
// a unit that is not in memory, costs tens of milliseconds on the way to kubelet's start.
type unit struct {
	dbus.UnitStatus
	// inMemory is false for a unit that is stopped and that nothing refers to. Its next start
	// reads its files afresh.
	inMemory bool

	read func(name, unitType string) (*dbus.Property, error)
	// err is the first failure to read a property.
	err error
}

func lookUp(ctx context.Context, conn *dbus.Conn, name string) (*unit, error) {
	u := &unit{UnitStatus: dbus.UnitStatus{Name: name, ActiveState: "inactive", SubState: "dead"}}
	u.read = func(property, unitType string) (*dbus.Property, error) {
		return conn.GetUnitTypePropertyContext(ctx, name, unitType, property)
	}
	found, err := conn.ListUnitsByPatternsContext(ctx, nil, []string{strings.ReplaceAll(name, `\`, `\\`)})
	if err == nil && len(found) == 0 && !isPlainFile(unitFile(name)) {
		// An alias, an instance, a generated or a missing unit: let systemd work it out.
		found, err = conn.ListUnitsByNamesContext(ctx, []string{name})
	}
	if len(found) > 0 {
		u.UnitStatus, u.inMemory = found[0], true
	}
	return u, err
}

func property[T any](u *unit, unitType, name string) (value T) {
	found, err := u.read(name, unitType)
	if err != nil {
		u.err = err
		return value
	}
	value, _ = found.Value.Value().(T)
	return value
}

// unitFile returns the first of the usual places that has the unit, or "".
func unitFile(name string) string {
	for _, dir := range host.UnitDirs() {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return filepath.Join(dir, name)
		}
	}
	return ""
}

func isPlainFile(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular()
}

func (u *unit) isRetrying() bool { return strings.HasPrefix(u.SubState, "auto-restart") }

// Status implements host.ServiceReader.
func (m *Manager) Status(ctx context.Context, name string) (status host.ServiceStatus, err error) {
	err = m.call(ctx, func(conn *dbus.Conn) error {
		u, err := lookUp(ctx, conn, unitName(name))
		if err != nil {
			return err
		}
		status = u.status()
		return u.err
	})
	return status, err
}

func (u *unit) status() host.ServiceStatus {
	status := host.ServiceStatus{
		Exists:   u.LoadState != "not-found",
		Running:  u.ActiveState == "active" || u.ActiveState == "reloading",
		Starting: u.ActiveState == "activating" && !u.isRetrying(),
		Retrying: u.isRetrying(),
		Detail:   u.ActiveState + " (" + u.SubState + ")",
	}
	status.Enabled, status.Static = u.atBoot()
	if !u.inMemory || !status.Exists {
		return status
	}
	if strings.HasSuffix(u.Name, ".service") {
		status.PID = int(property[uint32](u, "Service", "MainPID"))
		if started := property[uint64](u, "Service", "ExecMainStartTimestamp"); started != 0 {
			status.Since = time.UnixMicro(int64(started))
		}
		if result := property[string](u, "Service", "Result"); result != "success" {
			status.Detail += fmt.Sprintf(", %s %d", result, property[int32](u, "Service", "ExecMainStatus"))
		}
	}
	if !status.Running && property[uint64](u, "Unit", "ConditionTimestamp") != 0 &&
		!property[bool](u, "Unit", "ConditionResult") {
		status.Detail += ", because a Condition of its unit is not met"
	}
	return status
}

// atBoot goes by the links, because UnitFileState is stale until the next daemon-reload.
func (u *unit) atBoot() (enabled, static bool) {
	entries, _ := os.ReadDir(host.UnitDir)
	for _, entry := range entries {
		if kind := filepath.Ext(entry.Name()); kind == ".wants" || kind == ".requires" {
			if _, err := os.Lstat(filepath.Join(host.UnitDir, entry.Name(), u.Name)); err == nil {
				return true, false
			}
		}
	}
	if content, _ := os.ReadFile(unitFile(u.Name)); bytes.Contains(content, []byte("\nWantedBy=")) {
		return false, false
	}
	state := property[string](u, "Unit", "UnitFileState")
	return false, slices.Contains([]string{"static", "indirect", "generated", "alias", "transient"}, state)
}
