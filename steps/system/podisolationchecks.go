package system

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
)

// CheckPodIsolation is the check for what the firewall cannot do, however right it is.
const CheckPodIsolation = "pod-isolation"

const (
	// Cilium's agent saves its settings here, as they are after it has fallen back from what the kernel lacks.
	ciliumSettings = "/run/cilium/state/agent-runtime-config.json"
	// Calico has this device only with its eBPF data plane.
	calicoBPFDevice = "/sys/class/net/bpfin.cali"

	thenAllow = ", as the manual's page on pod isolation shows, and then set network.wireServer and network.imds to allow"
)

var ciliumLegacyRouting = regexp.MustCompile(`"EnableHostLegacyRouting":\s*(true|false)`)

func (s *Steps) checkFirewall(context.Context) error {
	if s.IsWindows() {
		return resource.ErrNotApplicable
	}
	closed, err := s.Host.ClosedToPods()
	if closed == nil {
		return cmp.Or(err, resource.ErrNotApplicable)
	}
	if has, err := s.Host.Firewall.HasFirewall(closed); err != nil {
		return resource.Unchecked("cannot read nftables: %w", err)
	} else if !has {
		return fault.New(fault.Isolation, "the nftables table %s is gone or changed, so pods may reach %s",
			host.FirewallTable, s.blockedServices()).Fix("`agent run` puts it back")
	}
	return nil
}

// blockedServices names what pods are to be kept from. It does not wait for IMDS.
func (s *Steps) blockedServices() string {
	var names []string
	if s.blocksWireServer() {
		names = append(names, "the wire server")
	}
	closed, _ := s.Host.ClosedToPods()
	blocks, why := s.configBlocksIMDS()
	if why == "" {
		blocks = slices.Contains(closed, imdsPort) || s.Instance != nil && secretIn(s.Instance.UserData) != ""
	}
	if blocks {
		names = append(names, "IMDS")
	}
	return strings.Join(names, " and ")
}

func (s *Steps) checkIsolation(context.Context) error {
	blocked, network := s.blockedServices(), s.Config.Network
	open := func(cause string) *fault.Error {
		return fault.New(fault.Isolation, "pods may reach %s, since %s", blocked, cause)
	}
	cilium, _ := s.Host.Files.ReadFile(ciliumSettings)
	legacyRouting := ciliumLegacyRouting.FindSubmatch(cilium)
	bridgeFilter, _ := s.Host.Files.ReadFile("/proc/sys/net/bridge/bridge-nf-call-iptables")
	_, closesEndpoint := endpointPort(s.Config.IMDS.Endpoint)
	switch {
	case blocked == "":
		return resource.ErrNotApplicable
	case s.IsWindows():
		return open("the agent has no firewall on Windows").Fix("put ACLs in the CNI config" + thenAllow)
	case legacyRouting != nil && string(legacyRouting[1]) == "false":
		return open("Cilium's eBPF host routing goes round the firewall").Fix("apply a Cilium policy" + thenAllow)
	case s.Host.Exists(calicoBPFDevice):
		return open("Calico's eBPF data plane can go round the firewall").Fix("apply a Calico policy" + thenAllow)
	case s.Host.Exists("/sys/class/net/azure0/bridge") && !bytes.HasPrefix(bridgeFilter, []byte("1")):
		return open("what Azure CNI bridges does not pass the firewall").
			Fix("set the sysctl net.bridge.bridge-nf-call-iptables to 1")
	case !closesEndpoint && strings.HasSuffix(blocked, "IMDS"):
		return fault.New(fault.Isolation, "pods may reach imds.endpoint, since the firewall closes only IPv4 addresses").
			Fix("give it by such an address")
	case !s.Host.Exists(host.FirewallFile) || !s.Host.Exists(host.FirewallDropIn):
		_, err := s.Host.AgentProgram()
		return fault.New(fault.Isolation, "after a reboot pods may reach %s, since %w",
			blocked, cmp.Or(err, errors.New("the firewall's files are missing"))).
			Fix("run `agent run` with an agent that is installed, as in /usr/bin")
	case legacyRouting == nil && (cilium != nil || network.Plugin == config.PluginCilium ||
		network.Policy == config.PolicyCilium):
		return resource.Unchecked("Cilium has not said whether it uses eBPF host routing, which goes round the firewall")
	}
	return nil
}
