package metadata

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"azure-node-agent/agent/retry"
	"azure-node-agent/metadata/internal/request"
)

const (
	eventsPath = "/metadata/scheduledevents?api-version=2020-07-01"
	// The first request switches Scheduled Events on, which may take two minutes.
	eventsTimeout = 150 * time.Second
)

// ErrNoScheduledEvents matches the answers of an IMDS that lacks the service. One that is restarting gives them too.
var ErrNoScheduledEvents = errors.New("it has no Scheduled Events")

// ThrottledError is an answer that asks for a pause.
type ThrottledError struct {
	error
	Pause time.Duration
}

// ScheduledEvent is maintenance that Azure has announced. Its text is fit for a log line.
type ScheduledEvent struct {
	ID string
	// Type is Freeze, Reboot, Redeploy, Preempt or Terminate, unless Azure has added more.
	Type        string
	Description string
	// Resources are the names of the VMs that it affects, as in Instance.Name.
	Resources []string
	Started   bool
	// NotBefore is zero once it has started, or if IMDS gave no readable time.
	NotBefore time.Time
	// ByUser is set if the VM's owner asked for it.
	ByUser bool
}

// Names reports whether the event affects the VM.
func (e ScheduledEvent) Names(vm string) bool {
	return slices.ContainsFunc(e.Resources, func(name string) bool { return strings.EqualFold(name, vm) })
}

// NamesOnly reports whether the event affects the VM and no other.
func (e ScheduledEvent) NamesOnly(vm string) bool {
	return e.Names(vm) && !slices.ContainsFunc(e.Resources, func(name string) bool { return !strings.EqualFold(name, vm) })
}

// ScheduledEvents asks once for the events of this VM and its neighbours.
func (c *Client) ScheduledEvents(ctx context.Context) ([]ScheduledEvent, error) {
	body, err := c.askEvents(ctx, http.MethodGet, nil)
	if err != nil {
		return nil, err
	}
	return parseEvents(body)
}

// ApproveEvent lets an event start now, for every VM that it names.
func (c *Client) ApproveEvent(ctx context.Context, id string) error {
	type start struct {
		ID string `json:"EventId"`
	}
	body, err := json.Marshal(struct{ StartRequests []start }{[]start{{id}}})
	if err == nil {
		_, err = c.askEvents(ctx, http.MethodPost, body)
	}
	return err
}

func (c *Client) askEvents(ctx context.Context, method string, content []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.options.Endpoint+eventsPath, bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Metadata", "true")
	req.Header.Set("User-Agent", "azure-node-agent")
	if content != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	resp, body, err := request.Send(c.options.Transport, req, eventsTimeout) //nolint:bodyclose // It is in memory.
	if err != nil || resp.StatusCode == http.StatusOK {
		return body, err
	}
	refusal := request.Refusal{Code: resp.StatusCode}
	_ = json.Unmarshal(body, &refusal) // Any other body explains nothing.
	absent := []int{http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented}
	if method == http.MethodGet && slices.Contains(absent, refusal.Code) {
		return nil, fmt.Errorf("%w (%w)", ErrNoScheduledEvents, refusal)
	} else if pause := retry.Asked(resp.Header); pause > 0 {
		return nil, ThrottledError{refusal, pause}
	}
	return nil, refusal
}

// parseEvents refuses an answer without the list. To take it for an empty one would end every event.
func parseEvents(body []byte) ([]ScheduledEvent, error) {
	var answer struct {
		Events []struct {
			EventID, EventType, EventStatus, EventSource, NotBefore, Description string
			Resources                                                            []string
		}
	}
	if err := json.Unmarshal(body, &answer); err != nil || answer.Events == nil {
		return nil, errors.New("the answer is not a list of Scheduled Events")
	}
	var events []ScheduledEvent
	for _, listed := range answer.Events {
		event := ScheduledEvent{
			ID: request.OneLine(listed.EventID), Type: request.OneLine(listed.EventType),
			Description: request.OneLine(listed.Description), Resources: listed.Resources,
			Started: strings.EqualFold(listed.EventStatus, "Started"), ByUser: strings.EqualFold(listed.EventSource, "User"),
		}
		for _, layout := range []string{"Mon, 2 Jan 2006 15:04:05 GMT", time.RFC3339} {
			if at, err := time.Parse(layout, listed.NotBefore); err == nil && !event.Started {
				event.NotBefore = at
			}
		}
		events = append(events, event)
	}
	return events, nil
}
