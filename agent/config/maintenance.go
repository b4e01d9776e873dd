package config

// Maintenance says what the daemon does about Azure's Scheduled Events.
type Maintenance struct {
	DrainOn  []EventType `json:"drainOn,omitempty" jsonschema:"The events to drain the node for. Default: Redeploy, Preempt, Terminate and Reboot."`
	Approve  *bool       `json:"approve,omitempty" jsonschema:"Let an event that names this VM alone start once the node is drained. Default: true."`
	Disabled bool        `json:"disabled,omitempty" jsonschema:"Do not ask for Scheduled Events."`
}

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

func (EventType) Choices() []string {
	return texts(EventFreeze, EventReboot, EventRedeploy, EventPreempt, EventTerminate)
}
