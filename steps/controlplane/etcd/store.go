package etcd

import (
	"context"
	"fmt"
)

// Entry is a key as it was read. A missing key has no value and revision 0.
type Entry struct {
	Key      []byte `json:"key"`
	Value    []byte `json:"value,omitempty"`
	Revision int64  `json:"mod_revision,string,omitempty"`
}

type transaction struct {
	Compare []comparison `json:"compare,omitempty"`
	Success []operation  `json:"success"`
}

type comparison struct {
	Target   string `json:"target"`
	Key      []byte `json:"key"`
	Revision int64  `json:"mod_revision,string"`
}

type operation struct {
	Range *Entry `json:"request_range,omitempty"`
	Put   *Entry `json:"request_put,omitempty"`
}

type outcome struct {
	Succeeded bool
	Responses []struct {
		Range struct{ KVs []Entry } `json:"response_range"`
	}
}

// Get returns an entry for each key, all from one moment.
func (c *Client) Get(ctx context.Context, keys ...string) ([]Entry, error) {
	var request transaction
	entries := make([]Entry, len(keys))
	for i, key := range keys {
		entries[i].Key = []byte(key)
		request.Success = append(request.Success, operation{Range: &entries[i]})
	}
	var answer outcome
	if err := c.call(ctx, "/kv/txn", request, &answer); err != nil {
		return nil, err
	}
	if len(answer.Responses) != len(keys) {
		return nil, fmt.Errorf("etcd gave %d answers for %d keys", len(answer.Responses), len(keys))
	}
	for i, response := range answer.Responses {
		if len(response.Range.KVs) > 0 {
			entries[i] = response.Range.KVs[0]
		}
	}
	return entries, nil
}

// Swap writes all the entries if every key is still at its entry's revision, and otherwise none.
func (c *Client) Swap(ctx context.Context, entries []Entry) (written bool, err error) {
	var request transaction
	for _, entry := range entries {
		request.Compare = append(request.Compare, comparison{Target: "MOD", Key: entry.Key, Revision: entry.Revision})
		request.Success = append(request.Success, operation{Put: &Entry{Key: entry.Key, Value: entry.Value}})
	}
	var answer outcome
	err = c.call(ctx, "/kv/txn", request, &answer)
	return answer.Succeeded, err
}
