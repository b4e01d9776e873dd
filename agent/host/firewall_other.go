//go:build !linux

package host

import "net/netip"

// HasFirewall implements Kernel.
func (LinuxKernel) HasFirewall([]netip.AddrPort) (bool, error) { return false, errLinuxOnly }

// SetFirewall implements Kernel.
func (LinuxKernel) SetFirewall([]netip.AddrPort) error { return errLinuxOnly }
