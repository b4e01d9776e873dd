package systemd

import (
	"io/fs"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// monotonicClock reads the clock of systemd's monotonic timestamps.
func monotonicClock() (time.Duration, error) {
	var now unix.Timespec
	err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
	return time.Duration(now.Nano()), err
}

// changedAt is the inode's change time, which copying an older file into place does not keep.
func changedAt(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
}
