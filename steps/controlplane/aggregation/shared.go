package aggregation

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"azure-node-agent/steps/controlplane/etcd"
)

// aks-engine's keys, so that its members and the agent's find each other's set.
var keys = []string{
	"/proxycerts/requestheader-client-ca-file",
	"/proxycerts/proxy-client-cert-file",
	"/proxycerts/proxy-client-key-file",
}

// ErrOvertaken means that another member shared a different set first.
var ErrOvertaken = errors.New("another member has just shared different proxy certificates")

// Shared is what etcd held when it was read: perhaps nothing, or part of a set.
type Shared struct {
	Set
	entries []etcd.Entry
}

// Read changes nothing in etcd.
func Read(ctx context.Context, client *etcd.Client) (Shared, error) {
	entries, err := client.Get(ctx, keys...)
	if err != nil {
		return Shared{}, err
	}
	set := Set{CA: entries[0].Value, Cert: entries[1].Value, Key: entries[2].Value}
	return Shared{set.Normal(), entries}, nil
}

// Replace shares the set in place of what was read. Members that share the same set at once all succeed.
func (s Shared) Replace(ctx context.Context, client *etcd.Client, set Set) error {
	entries := slices.Clone(s.entries)
	entries[0].Value, entries[1].Value, entries[2].Value = pad(set.CA), pad(set.Cert), pad(set.Key)
	if written, err := client.Swap(ctx, entries); written || err != nil {
		return err
	}
	now, err := Read(ctx, client)
	if err == nil && !now.Equal(set.Normal()) {
		return ErrOvertaken
	}
	return err
}

// Normal returns the set as it reads back from etcd.
func (s Set) Normal() Set { return Set{CA: unpad(s.CA), Cert: unpad(s.Cert), Key: unpad(s.Key)} }

// pad starts the value with a space. aks-engine's reader drops the first one that it finds, and
// would otherwise break the BEGIN line.
func pad(text []byte) []byte { return append([]byte(" "), bytes.TrimSpace(text)...) }

func unpad(value []byte) []byte { return slices.Concat(bytes.TrimSpace(value), []byte("\n")) }
