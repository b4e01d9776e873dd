package daemon

import (
	"testing"

	"azure-node-agent/agent/store"
)

func TestWhenIMDSIsPolled(t *testing.T) {
	type node struct {
		store.Revision
		source  store.Source
		onAzure bool
	}
	const standIn = "http://192.0.2.1"
	for name, test := range map[string]struct {
		change func(*node)
		want   bool
	}{
		"on Azure":                    {func(*node) {}, true},
		"elsewhere":                   {func(n *node) { n.onAzure = false }, false},
		"elsewhere, with an endpoint": {func(n *node) { n.onAzure, n.IMDS.Endpoint = false, standIn }, true},
		"--imds-file":                 {func(n *node) { n.source.Request.IMDSFile = "/vm.json" }, false},
		"--imds-file and an endpoint": {func(n *node) { n.source.Request.IMDSFile, n.IMDS.Endpoint = "/a", standIn }, false},
		"imds.disabled":               {func(n *node) { n.IMDS.Disabled = true }, false},
		"maintenance.disabled":        {func(n *node) { n.Maintenance.Disabled = true }, false},
		"no config":                   {func(n *node) { n.Config = "" }, false},
		"a run that left no request":  {func(n *node) { n.source.Lost = "--from-cse" }, false},
	} {
		n := node{onAzure: true}
		n.Config = "kind: NodeConfig"
		test.change(&n)
		got := eventSettingsOf(&n.Revision, n.source, n.onAzure)
		if got.follow != test.want || got.follow && got.endpoint != n.IMDS.Endpoint {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
