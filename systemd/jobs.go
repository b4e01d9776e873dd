package systemd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
)

var errNoAnswer = errors.New("the connection to systemd closed before the job ended")

type submitJob func(conn *dbus.Conn, ctx context.Context, unit, mode string, result chan<- string) (int, error)

// Start implements host.Services. It also starts a unit that has hit its start limit.
func (m *Manager) Start(ctx context.Context, name string) error {
	// Unlike a start, a restart does not sit out the delay of a unit that is between two crashes.
	return m.launch(ctx, unitName(name), func(before properties) submitJob {
		if statusOf(before).Retrying {
			return (*dbus.Conn).RestartUnitContext
		}
		return (*dbus.Conn).StartUnitContext
	})
}

// Restart implements host.Services.
func (m *Manager) Restart(ctx context.Context, name string) error {
	return m.launch(ctx, unitName(name), func(properties) submitJob { return (*dbus.Conn).RestartUnitContext })
}

// Stop implements host.Services.
func (m *Manager) Stop(ctx context.Context, name string) error {
	return m.call(ctx, func(conn *dbus.Conn) error {
		return runJob(ctx, conn, unitName(name), (*dbus.Conn).StopUnitContext)
	})
}

func (m *Manager) launch(ctx context.Context, unit string, choose func(properties) submitJob) error {
	return m.call(ctx, func(conn *dbus.Conn) error {
		before, err := conn.GetUnitPropertiesContext(ctx, unit)
		if err != nil {
			return err
		}
		if isStale(unit, before) {
			if err := conn.ReloadContext(ctx); err != nil {
				return fmt.Errorf("daemon-reload: %w", err)
			}
		}
		if property[uint64](before, "InactiveExitTimestamp") != 0 {
			// Clears the count of starts too. It fails only for a unit that is no longer loaded.
			_ = conn.ResetFailedUnitContext(ctx, unit)
		}
		err = runJob(ctx, conn, unit, choose(before))
		switch {
		case isBusError(err, "org.freedesktop.systemd1.NoSuchUnit"):
			return fault.New(fault.Unclassified, "%w", err).Fix("install it in the image; the agent installs no software")
		case isBusError(err, "org.freedesktop.systemd1.UnitMasked"):
			return fault.New(fault.Unclassified, "%w", err).Fix("run systemctl unmask %s in the image", unit)
		}
		return err
	})
}

// isStale reports whether systemd holds an outdated definition of the unit. A daemon-reload is
// slow, and a unit that was not loaded until now needs none.
func isStale(unit string, loaded properties) bool {
	if property[bool](loaded, "NeedDaemonReload") || property[string](loaded, "LoadState") != "loaded" {
		return true
	}
	// NeedDaemonReload misses a new drop-in directory, and a new unit that shadows the loaded one.
	own := filepath.Join(host.UnitDir, unit)
	if info, err := os.Lstat(own); err == nil && info.Mode().IsRegular() && property[string](loaded, "FragmentPath") != own {
		return true
	}
	dropIns, _ := filepath.Glob(own + ".d/[^.]*.conf")
	known := property[[]string](loaded, "DropInPaths")
	return slices.ContainsFunc(dropIns, func(path string) bool { return !slices.Contains(known, path) })
}

func runJob(ctx context.Context, conn *dbus.Conn, unit string, submit submitJob) error {
	// Buffered, because a blocked send stalls every other job.
	result := make(chan string, 1)
	if _, err := submit(conn, ctx, unit, "replace", result); err != nil {
		return err
	}
	liveness := time.NewTicker(250 * time.Millisecond)
	defer liveness.Stop()
	for {
		select {
		case outcome := <-result:
			if outcome != "done" {
				return fmt.Errorf("systemd's job for %s ended as %q", unit, outcome)
			}
			return nil
		case <-liveness.C:
			if !conn.Connected() {
				return errNoAnswer
			}
		case <-ctx.Done():
			return fmt.Errorf("systemd's job for %s is still waiting: %w", unit, context.Cause(ctx))
		}
	}
}
