package kubeletconfig

import (
	"net/netip"
	"strings"

	"azure-node-agent/agent/config"
)

// NodeName returns the name that the config gives the node, in node.name or --hostname-override,
// or "" when it gives none.
func NodeName(cfg *config.NodeConfig) string {
	name, ok := newFlagSet(cfg.Kubelet.Flags)[flagHostname]
	if !ok {
		name = cfg.Node.Name
	}
	return canonicalName(name)
}

// canonicalName is what kubelet makes of a host name.
func canonicalName(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// NodeIPs returns the addresses that the config gives the node, in node.ips or --node-ip.
func NodeIPs(cfg *config.NodeConfig) []netip.Addr {
	if ips := parseIPs(splitList(newFlagSet(cfg.Kubelet.Flags)[flagNodeIP])); len(ips) > 0 {
		return ips
	}
	return parseIPs(cfg.Node.IPs)
}

// parseIPs leaves out 0.0.0.0 and ::, which only choose a family.
func parseIPs(texts []string) []netip.Addr {
	var ips []netip.Addr
	for _, text := range texts {
		if ip, err := netip.ParseAddr(text); err == nil && !ip.IsUnspecified() {
			ips = append(ips, ip)
		}
	}
	return ips
}

// takesTwoIPs reports whether --node-ip may hold an address of each family.
func takesTwoIPs(version Version, provider string, gates map[string]bool) bool {
	switch provider {
	case "":
		return version.AtLeast(21) || version.Minor == 20 && gates["IPv6DualStack"]
	case providerExternal:
		return version.AtLeast(29) || version.AtLeast(27) && gates["CloudDualStackNodeIPs"]
	default:
		return false
	}
}
