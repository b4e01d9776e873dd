//go:build !linux

package systemd

import (
	"errors"
	"io/fs"
	"time"
)

func monotonicClock() (time.Duration, error) { return 0, errors.ErrUnsupported }

func changedAt(info fs.FileInfo) time.Time { return info.ModTime() }
