package etcd

import (
	"net/netip"
	"path"
	"slices"
	"testing"

	"azure-node-agent/agent/config"
)

func TestFind(t *testing.T) {
	unnamed := config.Etcd{Members: make([]config.EtcdMember, 12), Unmanaged: true}
	named := config.Etcd{
		Members: []config.EtcdMember{{Name: "A", Address: "192.0.2.1"}, {Name: "b", Address: "192.0.2.2"}},
	}
	const none = -1
	for _, test := range []struct {
		cluster  config.Etcd
		node, ip string
		want     int
	}{
		{unnamed, "k8s-master-12345678-2", "192.0.2.9", 2},
		{unnamed, "k8s-master-12345678-10", "192.0.2.9", 10},
		{unnamed, "k8s-master-12345678-vmss00000b", "192.0.2.9", 11},
		{unnamed, "k8s-master-12345678-vmss000010", "192.0.2.9", none},
		{unnamed, "master", "192.0.2.9", none},
		{unnamed, "master-99999999999999999999", "192.0.2.9", none},
		{named, "a", "192.0.2.9", 0},
		{named, "vm-0", "192.0.2.2", 1},
		{named, "vm-0", "192.0.2.9", none},
		{config.Etcd{Members: named.Members, Index: new(1)}, "a", "192.0.2.1", 1},
		{config.Etcd{Members: make([]config.EtcdMember, 1)}, "vm-7", "192.0.2.9", 0},
	} {
		member, err := Find(test.cluster, test.node, []netip.Addr{netip.MustParseAddr(test.ip)})
		if err != nil {
			member.Index = none
		}
		if member.Index != test.want {
			t.Errorf("%s at %s is member %d, want %d (%v)", test.node, test.ip, member.Index, test.want, err)
		}
	}
}

func TestOperatorsFlagsMoveTheURLs(t *testing.T) {
	member, err := Find(config.Etcd{
		Members: []config.EtcdMember{{Name: "a", Address: "2001:db8::1"}, {Name: "b", Address: "2001:db8::2"}},
		Flags: map[string]string{
			"--listen-client-urls": "https://0.0.0.0:4001", "--initial-advertise-peer-urls": "https://b.example.com:2380",
		},
	}, "b", nil)
	if err != nil {
		t.Fatal(err)
	}
	if got := member.ClientURL(); got != "https://127.0.0.1:4001" {
		t.Errorf("client URL %s", got)
	}
	const want = "--initial-cluster=a=https://[2001:db8::1]:2380,b=https://b.example.com:2380"
	if args := member.Args(path.Clean); !slices.Contains(args, want) {
		t.Errorf("%q lacks %s", args, want)
	}
}
