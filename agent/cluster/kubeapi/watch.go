package kubeapi

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
)

// Event is a change to a watched object.
type Event[T any] struct {
	Object  T
	Deleted bool
}

// Watch follows the named object of a collection such as /api/v1/nodes, from its present state if
// it has one. It returns nil once each returns true. A watch that the server ends is an error that
// Retry tries again.
func Watch[T any](ctx context.Context, c *Client, collection, name string, each func(Event[T]) (done bool)) error {
	query := url.Values{"watch": {"true"}, "resourceVersion": {"0"}, "fieldSelector": {"metadata.name=" + name}}
	stream, err := c.open(ctx, http.MethodGet, collection+"?"+query.Encode(), "", nil)
	if err != nil {
		return err
	}
	defer stream.Close()
	for decoder := json.NewDecoder(stream); ; {
		var raw struct {
			Type   string          `json:"type"`
			Object json.RawMessage `json:"object"`
		}
		err := decoder.Decode(&raw)
		if _, malformed := errors.AsType[*json.SyntaxError](err); malformed {
			return c.notAnAPIServer(collection)
		} else if err != nil {
			return Classify(c.server, err)
		}
		if raw.Type == "ERROR" {
			return Transient(c.refusal(parseStatus(http.StatusInternalServerError, raw.Object)))
		}
		event := Event[T]{Deleted: raw.Type == "DELETED"}
		if err := json.Unmarshal(raw.Object, &event.Object); err != nil {
			return c.notAnAPIServer(collection)
		}
		if each(event) {
			return nil
		}
	}
}
