//go:build linux

package record

import (
	"context"
	"io/fs"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"azure-node-agent/agent/host"
)

// system stands for the service manager and the kernel, and counts every change so that it can kill the command.
type system struct {
	root string

	mu       sync.Mutex
	services map[string]host.ServiceStatus
	sysctls  map[string]string
	closed   []netip.AddrPort
	// maxPods is what kubelet read when it last started.
	maxPods int
	// The command dies ahead of its killAt-th change, if that is not 0.
	changes, killAt int
}

// change fails from the kill on, which leaves the node as a dead process would.
func (s *system) change(counts bool, apply func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if counts {
		s.changes++
	}
	if s.killed() {
		return syscall.EIO
	}
	apply()
	return nil
}

func (s *system) killed() bool { return s.killAt > 0 && s.changes >= s.killAt }

func (s *system) changeService(name string, apply func(*host.ServiceStatus)) error {
	return s.change(true, func() {
		status := s.services[name]
		apply(&status)
		s.services[name] = status
	})
}

func (s *system) Status(_ context.Context, name string) (host.ServiceStatus, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.services[name], nil
}

func (*system) Log(context.Context, string, time.Time) ([]string, error) { return nil, nil }

func (s *system) Start(ctx context.Context, name string) error {
	if status, _ := s.Status(ctx, name); status.Running {
		return nil
	}
	return s.Restart(ctx, name)
}

var maxPodsSetting = regexp.MustCompile(`(?:max-pods=|maxPods"?: )(\d+)`)

func maxPodsIn(text string) (pods int) {
	if match := maxPodsSetting.FindStringSubmatch(text); match != nil {
		pods, _ = strconv.Atoi(match[1])
	}
	return pods
}

func (s *system) Restart(_ context.Context, name string) error {
	return s.changeService(name, func(status *host.ServiceStatus) {
		if name == "kubelet" {
			flags, _ := os.ReadFile(s.root + kubeletFlags)
			config, _ := os.ReadFile(s.root + kubeletConfig)
			s.maxPods = maxPodsIn(string(flags) + string(config))
		}
		status.Running = name != "kubelet" || s.maxPods != fatalMaxPods
	})
}

func (s *system) Stop(_ context.Context, name string) error {
	return s.changeService(name, func(status *host.ServiceStatus) { status.Running = false })
}

func (s *system) Enable(_ context.Context, name string) error {
	return s.changeService(name, func(status *host.ServiceStatus) { status.Enabled = true })
}

func (s *system) Disable(_ context.Context, name string) error {
	return s.changeService(name, func(status *host.ServiceStatus) { status.Enabled = false })
}

func (s *system) Sysctl(key string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if key == "net.core.somaxcon" {
		return "", fs.ErrNotExist
	}
	return s.sysctls[key], nil
}

func (s *system) SetSysctl(key, value string) error {
	if _, err := s.Sysctl(key); err != nil {
		return err
	}
	return s.change(true, func() { s.sysctls[key] = value })
}

func (s *system) HasFirewall(closed []netip.AddrPort) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Equal(s.closed, closed), nil
}

func (s *system) SetFirewall(closed []netip.AddrPort) error {
	return s.change(true, func() { s.closed = closed })
}

func (*system) HasModule(string) bool { return true }

func (*system) LoadModule(context.Context, string) error { return nil }
