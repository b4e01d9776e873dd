package systemd

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/retry"
)

// How long systemd may be away, as it is while it re-executes itself during an upgrade.
const reconnectFor = 20 * time.Second

// connection is made in the background, because D-Bus's handshake waits for ever on a systemd that is stuck.
type connection struct {
	// hangUp ends the handshake or the connection.
	hangUp context.CancelFunc
	// conn and err may be read once dialled is closed.
	dialled chan struct{}
	conn    *dbus.Conn
	err     error
}

func dial() *connection {
	ctx, hangUp := context.WithCancel(context.Background())
	c := &connection{hangUp: hangUp, dialled: make(chan struct{})}
	go func() {
		defer close(c.dialled)
		if os.Geteuid() == 0 {
			// The private socket needs no bus daemon, but only root may use it.
			c.conn, c.err = dbus.NewSystemdConnectionContext(ctx)
		} else {
			c.conn, c.err = dbus.NewSystemConnectionContext(ctx)
		}
	}()
	return c
}

func (c *connection) isDialled() bool {
	select {
	case <-c.dialled:
		return true
	default:
		return false
	}
}

func (c *connection) isBroken() bool { return c.isDialled() && (c.err != nil || !c.conn.Connected()) }

// Connect begins the connection ahead of its first use, which reports any failure.
func (m *Manager) Connect() {
	if isRunning() {
		m.current()
	}
}

func isRunning() bool {
	_, err := os.Stat("/run/systemd/system")
	return err == nil
}

func (m *Manager) current() *connection {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.connection != nil && m.connection.isBroken() {
		m.connection.hangUp()
		m.connection = nil
	}
	if m.connection == nil {
		m.connection = dial()
	}
	return m.connection
}

// call repeats the request if, and only if, the connection was at fault.
func (m *Manager) call(ctx context.Context, request func(*dbus.Conn) error) error {
	if !isRunning() {
		return errors.New("systemd is not running on this machine")
	}
	// Only the pauses count: the time spent waiting for a job is not time that systemd was away.
	var awayFor time.Duration
	schedule := retry.Schedule{First: 10 * time.Millisecond, Longest: time.Second}
	schedule.OnRetry = func(_ error, pause time.Duration) { awayFor += pause }
	return retry.Do(ctx, schedule, func(ctx context.Context) error {
		c := m.current()
		select {
		case <-c.dialled:
		case <-ctx.Done():
		}
		if !c.isDialled() {
			return away(errors.New("it does not answer"))
		}
		err := c.err
		if err == nil {
			if err = request(c.conn); err == nil || c.conn.Connected() && !errors.Is(err, errNoAnswer) {
				return retry.Stop(err)
			}
		}
		if awayFor > reconnectFor {
			return retry.Stop(away(err))
		}
		return away(err)
	})
}

func away(cause error) error {
	return fault.New(fault.Unclassified, "%w (systemd, over D-Bus): %w", host.ErrManagerAway, cause).
		Fix("run `systemctl daemon-reexec`, or reboot if that fails; then run the agent again")
}
