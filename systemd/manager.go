// Package systemd manages services over D-Bus.
package systemd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/coreos/go-systemd/v22/dbus"
	godbus "github.com/godbus/dbus/v5"

	"azure-node-agent/agent/host"
)

// How long systemd may be away, as it is while it re-executes itself during an upgrade.
const reconnectFor = 20 * time.Second

// Manager is systemd as a host.Services. The zero value connects on first use, and again if the
// connection drops.
type Manager struct {
	mu   sync.Mutex
	conn *dbus.Conn
}

// Close drops the connection. The manager stays usable.
func (m *Manager) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.conn != nil {
		m.conn.Close()
		m.conn = nil
	}
}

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

// properties are a unit's, as D-Bus passes them.
type properties map[string]any

func property[T any](all properties, name string) T {
	value, _ := all[name].(T)
	return value
}

// Status implements host.ServiceReader.
func (m *Manager) Status(ctx context.Context, name string) (status host.ServiceStatus, err error) {
	err = m.call(ctx, func(conn *dbus.Conn) error {
		all, err := conn.GetAllPropertiesContext(ctx, unitName(name))
		status = statusOf(all)
		return err
	})
	// The UnitFileState property goes stale until the next daemon-reload; the links do not.
	for _, dependents := range []string{"*.wants", "*.requires"} {
		links, _ := filepath.Glob(filepath.Join(host.UnitDir, dependents, unitName(name)))
		status.Enabled = status.Enabled || len(links) > 0
	}
	return status, err
}

func statusOf(all properties) host.ServiceStatus {
	active, sub := property[string](all, "ActiveState"), property[string](all, "SubState")
	status := host.ServiceStatus{
		Exists:   property[string](all, "LoadState") != "not-found",
		Running:  active == "active" || active == "reloading",
		Starting: active == "activating" && !strings.HasPrefix(sub, "auto-restart"),
		Retrying: strings.HasPrefix(sub, "auto-restart"),
		Static:   slices.Contains([]string{"static", "indirect", "generated", "alias", "transient"}, property[string](all, "UnitFileState")),
		PID:      int(property[uint32](all, "MainPID")),
		Detail:   active + " (" + sub + ")",
	}
	if started := property[uint64](all, "ExecMainStartTimestamp"); started != 0 {
		status.Since = time.UnixMicro(int64(started))
	}
	if result := property[string](all, "Result"); result != "" && result != "success" {
		status.Detail += fmt.Sprintf(", %s %d", result, property[int32](all, "ExecMainStatus"))
	}
	if property[uint64](all, "ConditionTimestamp") != 0 && !property[bool](all, "ConditionResult") {
		status.Detail += ", because a Condition of its unit is not met"
	}
	return status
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
