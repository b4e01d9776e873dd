package etcd

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"azure-node-agent/agent/config"
)

const (
	clientPort = 2379
	peerPort   = 2380
	// defaultDataDir is where aks-engine mounts etcd's disk.
	defaultDataDir = "/var/lib/etcddisk"

	CAFile = "etcd-ca.crt"
	// ServerFile is the file name of the server's certificate and key, without the extension.
	ServerFile = "etcdserver"
)

// Member is the member that this node runs.
type Member struct {
	Index   int
	Name    string
	Address netip.Addr
	// SharesClusterCA is set if the CA of etcd's certificates signs those of nodes too.
	SharesClusterCA bool

	cluster config.Etcd
}

// Find picks this node's member.
func Find(cluster config.Etcd, node string, ips []netip.Addr) (Member, error) {
	index, err := indexOf(cluster, node, ips)
	if err != nil {
		return Member{}, err
	}
	if cluster.Unmanaged {
		// They have no effect on a service that the agent does not define.
		cluster.Flags, cluster.DataDir = nil, ""
	}
	listed := cluster.Members[index]
	member := Member{Index: index, Name: cmp.Or(listed.Name, node), Address: addressOf(listed), cluster: cluster}
	switch {
	case member.Address.IsValid():
	case len(ips) > 0:
		member.Address = ips[0]
	case !cluster.Unmanaged:
		return Member{}, errors.New("etcd needs this node's address; set node.ips")
	}
	return member, nil
}

func indexOf(cluster config.Etcd, node string, ips []netip.Addr) (int, error) {
	if cluster.Index != nil {
		return *cluster.Index, nil
	}
	members := cluster.Members
	if i := slices.IndexFunc(members, func(m config.EtcdMember) bool { return strings.EqualFold(m.Name, node) }); i >= 0 {
		return i, nil
	}
	isHere := func(m config.EtcdMember) bool { return slices.Contains(ips, addressOf(m)) }
	if i := slices.IndexFunc(members, isHere); i >= 0 {
		return i, nil
	}
	// A member that has an address and was not matched above is another machine.
	if len(members) == 1 && members[0].Address == "" {
		return 0, nil
	}
	if i, ok := numberOf(node); ok && i < len(members) && members[i].Address == "" {
		return i, nil
	}
	return 0, fmt.Errorf("none of the %d members is node %s %v; list it, or set controlPlane.etcd.index",
		len(members), node, ips)
}

func addressOf(member config.EtcdMember) netip.Addr {
	address, _ := netip.ParseAddr(member.Address)
	return address.Unmap()
}

var nameNumber = regexp.MustCompile(`vmss([0-9a-z]{6})$|([0-9]+)$`)

// numberOf reads the number that ends a VM's name. Scale sets write it in base 36.
func numberOf(name string) (int, bool) {
	match := nameNumber.FindStringSubmatch(name)
	if match == nil {
		return 0, false
	}
	digits, base := match[2], 10
	if match[1] != "" {
		digits, base = match[1], 36
	}
	number, err := strconv.ParseInt(digits, base, 32)
	return int(number), err == nil
}

func urlOf(address netip.Addr, port uint16) string {
	return "https://" + netip.AddrPortFrom(address, port).String()
}

// flag returns the operator's value of a flag that the agent would pass.
func (m Member) flag(name, fallback string) string { return cmp.Or(m.cluster.Flags[name], fallback) }

// PeerURLs is where the other members should look for this one. It is empty if that is unknown.
func (m Member) PeerURLs() []string {
	if !m.Address.IsValid() {
		return nil
	}
	return slices.Sorted(strings.SplitSeq(m.flag("--initial-advertise-peer-urls", urlOf(m.Address, peerPort)), ","))
}

// ClientURL is where programs on this node reach the member.
func (m Member) ClientURL() string {
	first, _, _ := strings.Cut(m.flag("--listen-client-urls", fmt.Sprint("https://127.0.0.1:", clientPort)), ",")
	return strings.NewReplacer("//0.0.0.0:", "//127.0.0.1:", "//[::]:", "//127.0.0.1:").Replace(first)
}

// DataDir is where the member keeps its data.
func (m Member) DataDir() string { return cmp.Or(m.cluster.DataDir, defaultDataDir) }

// PeerFile is the file name of the member's peer certificate and key, without the extension.
func (m Member) PeerFile() string { return fmt.Sprint("etcdpeer", m.Index) }

func (m Member) initialCluster() string {
	var initial []string
	for i, other := range m.cluster.Members {
		if i != m.Index {
			initial = append(initial, other.Name+"="+urlOf(addressOf(other), peerPort))
			continue
		}
		for _, url := range m.PeerURLs() {
			initial = append(initial, m.flag("--name", m.Name)+"="+url)
		}
	}
	return m.flag("--initial-cluster", strings.Join(initial, ","))
}

// Args is etcd's command line, sorted.
func (m Member) Args(certPath func(name string) string) []string {
	flags := map[string]string{
		"--name":     m.Name,
		"--data-dir": m.DataDir(),

		"--listen-client-urls":    strings.Join(slices.Compact([]string{m.ClientURL(), urlOf(m.Address, clientPort)}), ","),
		"--advertise-client-urls": urlOf(m.Address, clientPort),
		"--client-cert-auth":      "true",
		"--trusted-ca-file":       certPath(CAFile),
		"--cert-file":             certPath(ServerFile + ".crt"),
		"--key-file":              certPath(ServerFile + ".key"),

		"--listen-peer-urls":            urlOf(m.Address, peerPort),
		"--initial-advertise-peer-urls": strings.Join(m.PeerURLs(), ","),
		"--peer-client-cert-auth":       "true",
		"--peer-trusted-ca-file":        certPath(CAFile),
		"--peer-cert-file":              certPath(m.PeerFile() + ".crt"),
		"--peer-key-file":               certPath(m.PeerFile() + ".key"),

		"--initial-cluster":       m.initialCluster(),
		"--initial-cluster-state": "new",
		"--initial-cluster-token": "k8s-etcd-cluster",
	}
	maps.Copy(flags, m.accessFlags(certPath))
	maps.Copy(flags, m.cluster.Flags)
	var args []string
	for _, name := range slices.Sorted(maps.Keys(flags)) {
		args = append(args, name+"="+flags[name])
	}
	return args
}
