//go:build linux

package daemon

import (
	"context"
	"errors"
	"testing"
	"time"

	"azure-node-agent/agent"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/load"
	"azure-node-agent/agent/store"
	"azure-node-agent/test/must"
)

func TestWhenUserDataIsAskedFor(t *testing.T) {
	node, recorded := folderOf(t, host.Linux), store.Source{Request: load.Request{IMDSFile: "imds.json"}}
	d := &daemon{inputs: must.Value(newWatcher(t.Context(), silentLog()))}
	d.Engine.Log = silentLog()
	d.Engine.Load = func(context.Context, host.View, store.Source) (agent.Graph, error) {
		return agent.Graph{}, fault.New(fault.IMDS, "IMDS is down")
	}
	// The code has the daemon try again soon.
	asks := func(latest store.Source) bool {
		_, err := d.loadUserData(t.Context(), node, latest, nil)
		if !errors.Is(err, errNoConfig) {
			t.Errorf("the daemon is not waiting for a config: %v", err)
		}
		return fault.CodeOf(err) == fault.IMDS
	}
	if asks(store.Source{}) || !asks(recorded) {
		t.Error("a daemon in a folder should read only a recorded answer")
	}

	put(t, node, cloudInitStatus, "{}")
	put(t, node, cloudInitInstance+"/scripts/part-001", "#!/bin/sh")
	if asks(recorded) {
		t.Error("the daemon does not wait for cloud-init")
	}
	defer func(was time.Time) { setupDeadline = was }(setupDeadline)
	setupDeadline = time.Now()
	if !asks(recorded) {
		t.Error("the daemon waits beyond its deadline")
	}
}
