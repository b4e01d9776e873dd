// Package systemd manages services over D-Bus.
package systemd

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
	godbus "github.com/godbus/dbus/v5"
)

// Manager is systemd as a host.Services. The zero value connects on first use, and again if the
// connection drops.
type Manager struct {
	mu         sync.Mutex
	connection *connection
	// lateReload is set while a daemon-reload is put off.
	lateReload *time.Timer
}

// Close does a daemon-reload that was put off, and drops the connection. The manager stays usable.
func (m *Manager) Close() {
	m.reloadIfPutOff()
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.connection != nil {
		m.connection.hangUp()
		m.connection = nil
	}
}

func unitName(name string) string {
	switch filepath.Ext(name) {
	case ".service", ".timer", ".mount", ".socket", ".slice", ".path", ".target":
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
