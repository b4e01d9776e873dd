package host

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
)

// Unsupported is the Kernel and the Accounts of an OS where the agent manages neither.
type Unsupported struct{}

var errLinuxOnly = fmt.Errorf("%w: the agent does that only on Linux", errors.ErrUnsupported)

func (Unsupported) Sysctl(string) (string, error)            { return "", errLinuxOnly }
func (Unsupported) SetSysctl(string, string) error           { return errLinuxOnly }
func (Unsupported) HasModule(string) bool                    { return false }
func (Unsupported) LoadModule(context.Context, string) error { return errLinuxOnly }

func (Unsupported) HasFirewall([]netip.AddrPort) (bool, error) { return false, errLinuxOnly }
func (Unsupported) SetFirewall([]netip.AddrPort) error         { return errLinuxOnly }

func (Unsupported) Lookup(string) (Account, error)                   { return Account{}, errLinuxOnly }
func (Unsupported) AddSystemUser(context.Context, string) error      { return errLinuxOnly }
func (Unsupported) AddToGroup(context.Context, string, string) error { return errLinuxOnly }
func (Unsupported) ClearExpiry(context.Context, string) error        { return errLinuxOnly }
