package systemd

import (
	"testing"
	"time"
)

func TestAnEditAfterBootIsSeenWhicheverWayTheClockWasSet(t *testing.T) {
	booted := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	for _, step := range []time.Duration{0, -time.Hour, time.Hour} {
		start := earliestStart(booted, time.Minute, booted.Add(time.Minute+step))
		beforeStep, afterStep := booted.Add(time.Second), booted.Add(30*time.Second+step)
		if beforeStep.Before(start) || afterStep.Before(start) || step >= 0 && !start.Equal(booted) {
			t.Errorf("with the clock moved by %s, the boot is dated %s", step, start)
		}
	}
}
