package host

import (
	"errors"
	"io/fs"
	"slices"
	"syscall"

	"azure-node-agent/agent/fault"
)

// IsMissing reports whether the error says that nothing is at a path, as when a file is in its parent's place.
func IsMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// DiskFault gives an error of the file system its exit code and remedy. It returns nil for nil.
func DiskFault(err error) error {
	if err == nil {
		return nil
	}
	failure := fault.New(fault.Disk, "%w", err)
	switch {
	case fault.RemedyOf(err) != "":
	case IsFull(err):
		return failure.Fix("free some space and run again; no file was left half-written")
	case errors.Is(err, syscall.EROFS):
		return failure.Fix("mount that file system read-write and run again")
	case errors.Is(err, fs.ErrPermission):
		return failure.Fix("run as %s, or give --root a folder of your own", Superuser())
	}
	return failure
}

// IsFull reports whether the error says that a disk or a quota is full.
func IsFull(err error) bool {
	return slices.ContainsFunc(fullErrors, func(full error) bool { return errors.Is(err, full) })
}
