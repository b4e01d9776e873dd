package systemd

import (
	"time"

	"golang.org/x/sys/unix"
)

// monotonicClock reads the clock of systemd's monotonic timestamps.
func monotonicClock() (time.Duration, error) {
	var now unix.Timespec
	err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
	return time.Duration(now.Nano()), err
}
