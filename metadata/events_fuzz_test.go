package metadata

import (
	"strings"
	"testing"
)

func FuzzScheduledEvents(f *testing.F) {
	f.Add([]byte(`{"Events": [{"EventId": "a", "EventType": "Reboot", "EventStatus": "Scheduled", "Resources": ["vm"],
		"NotBefore": "Mon, 04 Apr 2022 22:26:58 GMT", "Description": "Two\nlines."}]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		events, _ := parseEvents(body)
		for _, event := range events {
			if strings.ContainsAny(event.ID+event.Type+event.Description, "\r\n") {
				t.Errorf("%+v does not fit a log line", event)
			}
		}
	})
}
