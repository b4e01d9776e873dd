package system

import (
	"context"
	"testing"

	"azure-node-agent/agent/config"
	"azure-node-agent/steps/facts"
)

// joined is a cluster that has shown the node this kubelet config.
type joined struct {
	Facts
	kubeletConfig string
}

func (j joined) Membership(context.Context) (member facts.Membership, _ error) {
	member.Record.KubeletConfig = []byte(j.kubeletConfig)
	return member, nil
}

func TestClusterDNSAfterDiscovery(t *testing.T) {
	for _, test := range []struct{ stated, shared, want string }{
		{"", `{"clusterDNS": ["10.96.0.10"]}`, "10.96.0.10"},
		{"172.20.0.10", `{"clusterDNS": ["10.96.0.10"]}`, "172.20.0.10"},
		{"", "", "10.0.0.10"},
	} {
		steps := Steps{Facts: joined{kubeletConfig: test.shared}}
		steps.Config = &config.NodeConfig{Discovery: &config.Discovery{}}
		steps.Config.Cluster.DNSIP = test.stated
		if got := steps.clusterDNS(t.Context()).String(); got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
