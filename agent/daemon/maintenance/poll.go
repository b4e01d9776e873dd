package maintenance

import (
	"context"
	"errors"
	"time"

	"github.com/sirupsen/logrus"

	"azure-node-agent/metadata"
)

const (
	pollEvery = time.Second
	// A request that is out for longer than a poll gets company from ones with this deadline. So an IMDS that is
	// slow still gets to answer, and a connection that hangs hides no event.
	quickTimeout = 1900 * time.Millisecond
	// A failure is worth a warning once it has lasted this long.
	noticeable = 5 * time.Second
	// The pauses for an IMDS that asks for one, and for one that has never had the service.
	longestThrottle = 10 * time.Second
	longestAbsence  = 5 * time.Minute
)

// answer is the end of one request.
type answer struct {
	asked   time.Time
	patient bool
	events  []metadata.ScheduledEvent
	err     error
}

// poller asks for the events once a second. Only the loop's goroutine calls it.
type poller struct {
	imds    *metadata.Client
	log     logrus.FieldLogger
	answers chan answer

	patientOut, quickOut bool
	// latest is when the newest request that succeeded was sent.
	latest, failingSince, pausedUntil time.Time
	warned                            bool
}

func newPoller(imds *metadata.Client, log logrus.FieldLogger) *poller {
	// There is room for both requests, so neither outlasts the loop.
	return &poller{imds: imds, log: log, answers: make(chan answer, 2)}
}

func (p *poller) ask(ctx context.Context) {
	sent := answer{asked: time.Now(), patient: !p.patientOut}
	cancel := func() {}
	switch {
	case sent.asked.Before(p.pausedUntil) || p.patientOut && p.quickOut:
		return
	case sent.patient:
		p.patientOut = true
	default:
		p.quickOut = true
		ctx, cancel = context.WithTimeout(ctx, quickTimeout)
	}
	go func() {
		defer cancel()
		sent.events, sent.err = p.imds.ScheduledEvents(ctx)
		p.answers <- sent
	}()
}

// accept reports whether the answer has a newer list than any before.
func (p *poller) accept(got answer) bool {
	if got.patient {
		p.patientOut = false
	} else {
		p.quickOut = false
	}
	switch {
	case got.asked.Before(p.latest):
		return false
	case got.err != nil:
		p.noteFailure(got)
		return false
	case p.warned:
		p.log.Info("IMDS gives Scheduled Events now")
	}
	p.latest, p.failingSince, p.warned = got.asked, time.Time{}, false
	return true
}

func (p *poller) noteFailure(got answer) {
	if p.failingSince.IsZero() {
		p.failingSince = got.asked
	}
	lasted := time.Since(p.failingSince)
	absent := p.latest.IsZero() && errors.Is(got.err, metadata.ErrNoScheduledEvents)
	if throttled, is := errors.AsType[metadata.ThrottledError](got.err); is {
		p.pausedUntil = time.Now().Add(min(throttled.Pause, longestThrottle))
	} else if absent {
		p.pausedUntil = time.Now().Add(min(lasted/2, longestAbsence))
	}
	switch {
	case p.warned:
	case absent:
		p.warned = true
		p.log.Infof("IMDS gives no notice of maintenance: %v", got.err)
	case lasted >= noticeable:
		p.warned = true
		p.log.Warnf("cannot ask IMDS for Scheduled Events: %v; trying again", got.err)
	}
}
