package metadata_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"azure-node-agent/metadata"
	"azure-node-agent/test/standin"
)

func TestScheduledEventsAreRead(t *testing.T) {
	imds := newIMDS()
	imds.FailEvents(standin.Fault{Body: `{"DocumentIncarnation": 2, "Events": [
		{"EventId": "c7061bac-afdc", "EventType": "Freeze", "ResourceType": "VirtualMachine", "EventStatus": "Scheduled",
		 "Resources": ["set_0", "set_1"], "NotBefore": "Mon, 04 Apr 2022 22:26:58 GMT", "EventSource": "Platform",
		 "Description": "Two\nlines.", "DurationInSeconds": 5, "AddedLater": {}},
		{"EventId": "B", "EventType": "Reboot", "EventStatus": "Started", "NotBefore": "", "EventSource": "User"}]}`})
	got, err := newClient(t, metadata.Options{Transport: standin.Transport(imds)}).ScheduledEvents(t.Context())
	want := []metadata.ScheduledEvent{
		{
			ID: "c7061bac-afdc", Type: "Freeze", Description: "Two lines", Resources: []string{"set_0", "set_1"},
			NotBefore: time.Date(2022, 4, 4, 22, 26, 58, 0, time.UTC),
		},
		{ID: "B", Type: "Reboot", Started: true, ByUser: true},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestARefusedApprovalIsAnError(t *testing.T) {
	client := newClient(t, metadata.Options{Transport: standin.Transport(newIMDS())})
	wantError(t, client.ApproveEvent(t.Context(), "unknown"), "400 Bad Request")
}
