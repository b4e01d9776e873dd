package standin

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// EventsPath is where IMDS serves Scheduled Events.
const EventsPath = "/metadata/scheduledevents"

// Scheduled Events has versions of its own. The stand-in speaks the one with every field.
const eventsVersion = "2020-07-01"

var leastNotice = map[string]time.Duration{
	"Freeze": 15 * time.Minute, "Reboot": 15 * time.Minute, "Redeploy": 10 * time.Minute,
	"Preempt": 30 * time.Second, "Terminate": 5 * time.Minute,
}

// Event is a maintenance event. It starts when it is approved or its notice is over, and lasts until EndEvent.
type Event struct {
	// Type is Freeze, Reboot, Redeploy, Preempt or Terminate.
	Type string
	// ByUser makes the source User, and not Platform.
	ByUser bool
	// Resources are the VMs that it names. Default: this one.
	Resources []string
	// Notice is how far away it is. Default: the least that Azure gives for the type.
	Notice time.Duration
	// Started has it appear with no notice, as after a hardware failure.
	Started bool
}

type listedEvent struct {
	Event
	id        string
	notBefore time.Time
}

// eventList is the state of Scheduled Events.
type eventList struct {
	incarnation int
	events      []*listedEvent
	approved    []string
}

// ScheduleEvent lists an event, and returns its ID.
func (m *IMDS) ScheduleEvent(event Event) (id string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if event.Resources == nil {
		event.Resources = []string{m.vm.Name}
	}
	m.scheduled.incarnation++
	id = strings.ToUpper(fmt.Sprintf("%08x%s", m.scheduled.incarnation, NewVM(m.vm.Name).VMID[8:]))
	m.scheduled.events = append(m.scheduled.events,
		&listedEvent{event, id, time.Now().Add(cmp.Or(event.Notice, leastNotice[event.Type]))})
	return id
}

// EndEvent takes an event off the list. If it has not started, that is a cancellation.
func (m *IMDS) EndEvent(id string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.scheduled.incarnation++
	m.scheduled.events = slices.DeleteFunc(m.scheduled.events, func(e *listedEvent) bool { return e.id == id })
}

// Approved reports whether the VM has asked for the event to start.
func (m *IMDS) Approved(id string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Contains(m.scheduled.approved, id)
}

// FailEvents queues faults for the next requests to Scheduled Events, approvals included.
func (m *IMDS) FailEvents(faults ...Fault) { m.queue(EventsPath, faults) }

func (l *eventList) respond(r *http.Request) answer {
	if r.Method == http.MethodPost {
		return l.approve(r)
	}
	listed := []object{}
	for _, e := range l.events {
		if !e.Started && (time.Now().After(e.notBefore) || slices.Contains(l.approved, e.id)) {
			e.Started = true
			l.incarnation++
		}
		listed = append(listed, e.document())
	}
	return jsonAnswer(http.StatusOK, object{"DocumentIncarnation": l.incarnation, "Events": listed})
}

func (e *listedEvent) document() object {
	document := object{
		"EventId": e.id, "EventType": e.Type, "ResourceType": "VirtualMachine", "Resources": e.Resources,
		"EventStatus": "Scheduled", "NotBefore": e.notBefore.UTC().Format(http.TimeFormat),
		"Description": "Host server is undergoing maintenance.", "EventSource": "Platform", "DurationInSeconds": -1,
	}
	if e.Started {
		document["EventStatus"], document["NotBefore"] = "Started", ""
	}
	if e.ByUser {
		document["EventSource"], document["Description"] = "User", "Requested by an authorized user."
	}
	return document
}

// approve takes an unknown ID for a malformed request. What Azure does with one is not documented.
func (l *eventList) approve(r *http.Request) answer {
	var body struct {
		StartRequests []struct {
			ID string `json:"EventId"`
		}
	}
	malformed := jsonAnswer(http.StatusBadRequest, imdsError{Error: "Bad request. The start requests are not valid"})
	if json.NewDecoder(r.Body).Decode(&body) != nil || len(body.StartRequests) == 0 {
		return malformed
	}
	for _, start := range body.StartRequests {
		at := slices.IndexFunc(l.events, func(e *listedEvent) bool { return strings.EqualFold(e.id, start.ID) })
		if at < 0 {
			return malformed
		}
		l.approved = append(l.approved, l.events[at].id)
	}
	return answer{}
}
