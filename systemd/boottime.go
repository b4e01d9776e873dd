package systemd

import (
	"errors"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
	godbus "github.com/godbus/dbus/v5"
)

// bootTime is when systemd started, and so before it loaded any unit. If the clock has been set
// back since, so is the result: a file that was edited after that must not pass for an old one.
func bootTime(conn *dbus.Conn) (time.Time, error) {
	wall, wallErr := managerStamp(conn, "UserspaceTimestamp")
	started, startedErr := managerStamp(conn, "UserspaceTimestampMonotonic")
	monotonic, clockErr := monotonicClock()
	booted := earliestStart(time.Unix(0, int64(wall)), monotonic-started, time.Now())
	return booted, errors.Join(wallErr, startedErr, clockErr)
}

// earliestStart dates a start by the clock as it was then and as it is now, and takes the earlier.
func earliestStart(recorded time.Time, elapsed time.Duration, now time.Time) time.Time {
	if reckoned := now.Add(-elapsed); reckoned.Before(recorded) {
		return reckoned
	}
	return recorded
}

func managerStamp(conn *dbus.Conn, name string) (time.Duration, error) {
	text, err := conn.GetManagerProperty(name)
	if err != nil {
		return 0, err
	}
	variant, err := godbus.ParseVariant(text, godbus.SignatureOf(uint64(0)))
	micros, _ := variant.Value().(uint64)
	return time.Duration(micros) * time.Microsecond, err
}
