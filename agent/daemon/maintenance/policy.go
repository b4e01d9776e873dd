package maintenance

import (
	"net/http"
	"strings"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/metadata"
)

// drainLead is how long before an event its drain starts. It is the longest of Azure's ordinary notices, so only
// an event that is announced unusually early waits.
const drainLead = 15 * time.Minute

// policy decides what to do about one of this VM's events.
type policy struct {
	config.Maintenance
	vm string
}

// outcome is what a drain has come to so far.
type outcome int

const (
	// unfinished covers a drain that a disruption budget or a grace period holds up.
	unfinished outcome = iota
	// futile is a drain that cannot work, for want of the API server, credentials or a kubelet that ends pods.
	futile
	drained
)

func (p policy) drainsNow(event metadata.ScheduledEvent, now time.Time) bool {
	// These never come early, so a wrong clock cannot put them off.
	imminent := event.ByUser || config.EventPreempt.Is(event.Type) || config.EventTerminate.Is(event.Type)
	return p.DrainsFor(event.Type) && (imminent || !now.Before(event.NotBefore.Add(-drainLead)))
}

// approves goes by the outcome of the event's own drain. One approval would release every VM that an event names.
func (p policy) approves(event metadata.ScheduledEvent, drain outcome) bool {
	switch {
	case !p.Approves() || event.Started || !event.NamesOnly(p.vm):
		return false
	case drain == drained:
		return true
	}
	// It is the polling that makes an owner's restart wait, and a broken node is the usual reason for one.
	// A deletion waits only because the owner has asked for that notice.
	isRestart := event.ByUser && (config.EventReboot.Is(event.Type) || config.EventRedeploy.Is(event.Type))
	return isRestart && (drain == futile || !p.DrainsFor(event.Type))
}

// describe starts as AKS's message does.
func describe(event metadata.ScheduledEvent) string {
	text := event.Type + " Scheduled"
	switch {
	case event.Started:
		text = event.Type + " Started"
	case !event.NotBefore.IsZero():
		text += ": " + event.NotBefore.UTC().Format(http.TimeFormat)
	}
	if event.Description != "" {
		text += ". " + event.Description
	}
	return text + ". EventId: " + event.ID
}

func describeAll(events []metadata.ScheduledEvent) string {
	var all []string
	for _, event := range events {
		all = append(all, describe(event))
	}
	return strings.Join(all, "; ")
}
