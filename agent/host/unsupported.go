package host

import (
	"context"
	"errors"
	"fmt"
)

// Unsupported is the Kernel and the Accounts of an OS where the agent manages neither.
type Unsupported struct{}

var errLinuxOnly = fmt.Errorf("%w: the agent does that only on Linux", errors.ErrUnsupported)

// Sysctl implements Kernel.
func (Unsupported) Sysctl(string) (string, error) { return "", errLinuxOnly }

// SetSysctl implements Kernel.
func (Unsupported) SetSysctl(string, string) error { return errLinuxOnly }

// HasModule implements Kernel.
func (Unsupported) HasModule(string) bool { return false }

// LoadModule implements Kernel.
func (Unsupported) LoadModule(context.Context, string) error { return errLinuxOnly }

// Lookup implements Accounts.
func (Unsupported) Lookup(string) (Account, error) { return Account{}, errLinuxOnly }

// AddSystemUser implements Accounts.
func (Unsupported) AddSystemUser(context.Context, string) error { return errLinuxOnly }

// AddToGroup implements Accounts.
func (Unsupported) AddToGroup(context.Context, string, string) error { return errLinuxOnly }

// ClearExpiry implements Accounts.
func (Unsupported) ClearExpiry(context.Context, string) error { return errLinuxOnly }
