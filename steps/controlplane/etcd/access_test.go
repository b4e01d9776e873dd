package etcd

import (
	"path"
	"slices"
	"strings"
	"testing"

	"azure-node-agent/agent/config"
)

func TestWhomAMemberWithTheClustersCATrusts(t *testing.T) {
	two := []config.EtcdMember{{Name: "a", Address: "192.0.2.1"}, {Name: "b", Address: "2001:db8::2"}}
	const byCA, clients = " --peer-trusted-ca-file=etcd-ca.crt", " --trusted-ca-file=etcd-clients.crt"
	for _, tt := range []struct {
		members []config.EtcdMember
		flags   map[string]string
		want    string
	}{
		{two[:1], nil, "--peer-trusted-ca-file=etcd-clients.crt" + clients},
		{two, nil, "--peer-cert-allowed-hostname=192.0.2.1,2001:db8::2" + byCA + clients},
		{two[:1], map[string]string{"--initial-cluster": "a=https://a.example:2380,b=https://b.example:2380"},
			"--peer-cert-allowed-hostname=192.0.2.1,a.example,b.example" + byCA + clients},
		// Etcd refuses to have both.
		{two, map[string]string{"--peer-cert-allowed-cn": "peer"}, "--peer-cert-allowed-cn=peer" + byCA + clients},
	} {
		member, err := Find(config.Etcd{Members: tt.members, Flags: tt.flags}, "a", nil)
		member.SharesClusterCA = true
		args := slices.DeleteFunc(member.Args(path.Clean), func(arg string) bool {
			return !strings.Contains(arg, "-trusted-") && !strings.Contains(arg, "-allowed-")
		})
		if got := strings.Join(args, " "); got != tt.want || err != nil {
			t.Errorf("got  %s, %v\nwant %s", got, err, tt.want)
		}
	}
}
