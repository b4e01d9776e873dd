package systemd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"

	"azure-node-agent/agent/fault"
)

var errNoAnswer = errors.New("the connection to systemd closed before the job ended")

type submitJob func(conn *dbus.Conn, ctx context.Context, unit, mode string, result chan<- string) (int, error)

// Start implements host.Services. It also starts a unit that has hit its start limit.
func (m *Manager) Start(ctx context.Context, name string) error {
	return m.launch(ctx, unitName(name), (*dbus.Conn).StartUnitContext)
}

// Restart implements host.Services.
func (m *Manager) Restart(ctx context.Context, name string) error {
	return m.launch(ctx, unitName(name), (*dbus.Conn).RestartUnitContext)
}

// Stop implements host.Services.
func (m *Manager) Stop(ctx context.Context, name string) error {
	return m.call(ctx, func(conn *dbus.Conn) error {
		return runJob(ctx, conn, unitName(name), (*dbus.Conn).StopUnitContext)
	})
}

func (m *Manager) launch(ctx context.Context, name string, submit submitJob) error {
	return m.call(ctx, func(conn *dbus.Conn) error {
		u, err := lookUp(ctx, conn, name)
		if err != nil {
			return err
		}
		var reloadDue bool
		if u.inMemory {
			if reloadDue, err = refresh(ctx, conn, u); err != nil {
				return err
			}
			// Clears the count of starts too. It fails only for a unit that is no longer loaded.
			_ = conn.ResetFailedUnitContext(ctx, name)
		}
		if u.isRetrying() {
			// A start would sit out the delay between two crashes.
			submit = (*dbus.Conn).RestartUnitContext
		}
		err = runJob(ctx, conn, name, submit)
		if reloadDue {
			err = cmp.Or(err, m.putOffReload(ctx, conn))
		}
		switch {
		case isBusError(err, "org.freedesktop.systemd1.NoSuchUnit"):
			return fault.New(fault.Unclassified, "%w", err).Fix("install it in the image; the agent installs no software")
		case isBusError(err, "org.freedesktop.systemd1.UnitMasked"):
			return fault.New(fault.Unclassified, "%w", err).Fix("run systemctl unmask %s in the image", name)
		}
		return err
	})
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
