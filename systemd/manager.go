// Package systemd manages services over D-Bus.
package systemd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/coreos/go-systemd/v22/dbus"
	godbus "github.com/godbus/dbus/v5"
)

// How long systemd may be away, as it is while it re-executes itself during an upgrade.
const reconnectFor = 20 * time.Second

// Manager is systemd as a host.Services. The zero value connects on first use, and again if the
// connection drops.
type Manager struct {
	mu   sync.Mutex
	conn *dbus.Conn
	// lateReload is set while a daemon-reload is put off.
	lateReload *time.Timer
}

// Close does a daemon-reload that was put off, and drops the connection. The manager stays usable.
func (m *Manager) Close() {
	m.reloadIfPutOff()
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.conn != nil {
		m.conn.Close()
		m.conn = nil
	}
}

// Connect makes the connection ahead of its first use, which reports any failure.
func (m *Manager) Connect() { _, _ = m.connect() }

func (m *Manager) connect() (*dbus.Conn, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.conn != nil && m.conn.Connected() {
		return m.conn, nil
	}
	if m.conn != nil {
		m.conn.Close()
		m.conn = nil
	}
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		return nil, backoff.Permanent(errors.New("systemd is not running on this machine"))
	}
	// The private socket needs no bus daemon, but only root may use it. The context outlives
	// the caller's, because cancelling it closes the connection.
	dial := dbus.NewSystemdConnectionContext
	if os.Geteuid() != 0 {
		dial = dbus.NewSystemConnectionContext
	}
	conn, err := dial(context.Background())
	if err != nil {
		return nil, fmt.Errorf("cannot reach systemd over D-Bus: %w", err)
	}
	m.conn = conn
	return conn, nil
}

// call repeats the request if, and only if, the connection was at fault.
func (m *Manager) call(ctx context.Context, request func(*dbus.Conn) error) error {
	policy := backoff.NewExponentialBackOff()
	policy.InitialInterval, policy.MaxInterval = 10*time.Millisecond, time.Second
	_, err := backoff.Retry(ctx, func() (none struct{}, err error) {
		conn, err := m.connect()
		if err != nil {
			return none, err
		}
		if err = request(conn); err != nil && conn.Connected() && !errors.Is(err, errNoAnswer) {
			err = backoff.Permanent(err)
		}
		return none, err
	}, backoff.WithBackOff(policy), backoff.WithMaxElapsedTime(reconnectFor))
	return err
}

func unitName(name string) string {
	if slices.Contains([]string{".service", ".timer", ".mount", ".socket", ".slice", ".path", ".target"}, filepath.Ext(name)) {
		return name
	}
	return name + ".service"
}

// Enable implements host.Services. The links take effect at boot, so it needs no daemon-reload.
func (m *Manager) Enable(ctx context.Context, name string) error {
	return m.call(ctx, func(conn *dbus.Conn) error {
		_, changes, err := conn.EnableUnitFilesContext(ctx, []string{unitName(name)}, false, true)
		for _, change := range changes {
			err = errors.Join(err, syncLink(change.Filename))
		}
		return err
	})
}

// Disable implements host.Services.
func (m *Manager) Disable(ctx context.Context, name string) error {
	return m.call(ctx, func(conn *dbus.Conn) error {
		changes, err := conn.DisableUnitFilesContext(ctx, []string{unitName(name)}, false)
		for _, change := range changes {
			err = errors.Join(err, syncLink(change.Filename))
		}
		return err
	})
}

// syncLink makes a link that systemd changed survive a power cut.
func syncLink(path string) error {
	dir, err := os.Open(filepath.Dir(path))
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func isBusError(err error, name string) bool {
	var refusal godbus.Error
	return errors.As(err, &refusal) && refusal.Name == name
}
