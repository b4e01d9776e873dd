package systemd

import (
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// These do nothing in a process that systemd did not start as Type=notify.

// NotifyReady ends the unit's start-up.
func NotifyReady() { _, _ = daemon.SdNotify(false, daemon.SdNotifyReady) }

// NotifyStatus sets the line that `systemctl status` shows.
func NotifyStatus(line string) { _, _ = daemon.SdNotify(false, "STATUS="+line) }

// NotifyAlive feeds the watchdog.
func NotifyAlive() { _, _ = daemon.SdNotify(false, daemon.SdNotifyWatchdog) }

// Heartbeat is how often to call NotifyAlive, or 0 if there is no watchdog.
func Heartbeat() time.Duration {
	limit, _ := daemon.SdWatchdogEnabled(false)
	return limit / 3
}
