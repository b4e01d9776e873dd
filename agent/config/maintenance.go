package config

import (
	"slices"
	"strings"
)

// Maintenance says what the daemon does about Azure's Scheduled Events.
type Maintenance struct {
	DrainOn  []EventType `json:"drainOn,omitzero" jsonschema:"The events to drain the node for. Default: Redeploy, Preempt, Terminate and Reboot. An empty list drains for none."`
	Approve  *bool       `json:"approve,omitempty" jsonschema:"Let an event that names this VM alone start once the node is drained. Default: true."`
	Disabled bool        `json:"disabled,omitempty" jsonschema:"Do not ask for Scheduled Events."`
}

// DrainsFor reports whether the node is drained for an event of this type, as IMDS spells it.
func (m Maintenance) DrainsFor(eventType string) bool {
	types := m.DrainOn
	if types == nil {
		types = []EventType{EventRedeploy, EventPreempt, EventTerminate, EventReboot}
	}
	return slices.ContainsFunc(types, func(t EventType) bool { return t.Is(eventType) })
}

// Approves reports whether the daemon may let events start early.
func (m Maintenance) Approves() bool { return m.Approve == nil || *m.Approve }

// EventType is a kind of Scheduled Event.
type EventType string

// The kinds of event.
const (
	EventFreeze    EventType = "Freeze"
	EventReboot    EventType = "Reboot"
	EventRedeploy  EventType = "Redeploy"
	EventPreempt   EventType = "Preempt"
	EventTerminate EventType = "Terminate"
)

// Is compares with a type as IMDS spells it.
func (t EventType) Is(eventType string) bool { return strings.EqualFold(string(t), eventType) }

func (EventType) Choices() []string {
	return texts(EventFreeze, EventReboot, EventRedeploy, EventPreempt, EventTerminate)
}
