package etcd

import (
	"net/url"
	"slices"
	"strings"
)

// ClientsFile holds the only certificates that a member with the cluster's CA lets in. Go, and so etcd,
// accepts a certificate that is itself among the trusted ones, whoever signed it.
const ClientsFile = "etcd-clients.crt"

const (
	flagPeerCA        = "--peer-trusted-ca-file"
	flagPeerHostnames = "--peer-cert-allowed-hostname"
)

// accessFlags keep out the nodes, if their CA is etcd's too. A node that may pose as a peer gets all the data
// as well, so both ports are closed. Peers keep their certificates, so members can change over one by one.
func (m Member) accessFlags(certPath func(name string) string) map[string]string {
	if !m.SharesClusterCA {
		return nil
	}
	flags := map[string]string{"--trusted-ca-file": certPath(ClientsFile)}
	switch {
	case m.operatorPicksPeers():
	case m.ListsPeers():
		// A member need not have the others' certificates. Those name their addresses, and no node's does.
		flags[flagPeerHostnames] = strings.Join(m.peerHosts(), ",")
	default:
		flags[flagPeerCA] = certPath(ClientsFile)
	}
	return flags
}

// ListsPeers reports whether etcd is given a list of its peers' addresses, which it takes from 3.5.15 on.
func (m Member) ListsPeers() bool {
	return m.SharesClusterCA && !m.operatorPicksPeers() && strings.Contains(m.initialCluster(), ",")
}

func (m Member) operatorPicksPeers() bool {
	return slices.ContainsFunc([]string{flagPeerCA, flagPeerHostnames, "--peer-cert-allowed-cn"},
		func(name string) bool { return m.cluster.Flags[name] != "" })
}

func (m Member) peerHosts() (hosts []string) {
	for entry := range strings.SplitSeq(m.initialCluster(), ",") {
		_, address, _ := strings.Cut(entry, "=")
		if peer, err := url.Parse(address); err == nil && peer.Hostname() != "" {
			hosts = append(hosts, peer.Hostname())
		}
	}
	// The operator's --initial-cluster may be older than the list of members.
	for _, other := range m.cluster.Members {
		if address := addressOf(other); address.IsValid() {
			hosts = append(hosts, address.String())
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(hosts)))
}
