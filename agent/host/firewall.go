package host

import (
	"errors"
	"net/netip"
	"strings"

	"azure-node-agent/agent/fault"
)

const (
	// FirewallTable is the agent's own nftables table, of the ip family.
	FirewallTable = "azure-node-agent"
	// FirewallFile lists what that table closes, so that it can be made again before kubelet starts.
	FirewallFile = "/etc/kubernetes/closed-to-pods"
	// FirewallDropIn has kubelet's unit do so.
	FirewallDropIn = UnitDir + "/kubelet.service.d/70-azure-node-agent-isolation.conf"
)

// FirewallReader looks at the agent's table.
type FirewallReader interface {
	// HasFirewall reports whether the table closes just these TCP ports to pods. For none, there is no table.
	HasFirewall(closed []netip.AddrPort) (bool, error)
}

// ClosedToPods reads FirewallFile. It returns nothing if there is no such file.
func (v View) ClosedToPods() ([]netip.AddrPort, error) {
	content, err := v.Files.ReadFile(FirewallFile)
	if IsMissing(err) {
		return nil, nil
	}
	var closed []netip.AddrPort
	if err == nil {
		closed, err = parseClosed(string(content))
	}
	if err != nil {
		return nil, fault.New(fault.Isolation, "cannot use %s: %w", FirewallFile, err).Fix("`agent run` writes it again")
	}
	return closed, nil
}

func parseClosed(content string) (closed []netip.AddrPort, _ error) {
	for _, word := range strings.Fields(strings.TrimPrefix(content, Banner)) {
		port, err := netip.ParseAddrPort(word)
		if err != nil || !port.Addr().Is4() {
			return nil, errors.New("it holds something other than IPv4 addresses with ports")
		}
		closed = append(closed, port)
	}
	if closed == nil {
		// The agent writes no empty list, so a file that was cut short must not open everything.
		return nil, errors.New("it is empty")
	}
	return closed, nil
}

// FirewallFault explains a kernel's refusal. It returns nil for nil.
func FirewallFault(err error) error {
	if err == nil {
		return nil
	}
	return fault.New(fault.Isolation, "cannot set the nftables table %s: %w", FirewallTable, err).
		Fix("install the running kernel's modules nf_tables and nft_reject_ipv4 in the image, " +
			"or set network.wireServer and network.imds to allow")
}
