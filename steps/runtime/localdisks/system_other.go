//go:build !linux

package localdisks

import "errors"

func parseMounts([]byte) (mounts, error) { return nil, nil }

func mountExt4(string, string) error { return errors.ErrUnsupported }

func isDamage(error) bool { return false }

func bind(string, string) error { return errors.ErrUnsupported }

func unmount(string) error { return errors.ErrUnsupported }

func syncFileSystem(string) error { return errors.ErrUnsupported }
