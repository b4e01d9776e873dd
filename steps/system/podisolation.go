package system

import (
	"cmp"
	"context"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/step"
)

// The wire server's address is also Azure's DNS server, so only these ports are closed.
var (
	wireServerPorts = []netip.AddrPort{
		netip.MustParseAddrPort("168.63.129.16:80"), netip.MustParseAddrPort("168.63.129.16:32526"),
	}
	imdsPort = netip.MustParseAddrPort("169.254.169.254:80")
)

func (s *Steps) PodIsolation() step.Step {
	return step.Step{
		Name:    "pod-isolation",
		Summary: "Keep pods from the wire server and IMDS, now and at boot",
		Needs:   []string{step.Preflight},
		// An enabled kubelet that keeps retrying would start as soon as it had its config.
		Before: []string{step.KubeletConfig, step.Kubelet},
		Plan:   s.planPodIsolation,
		Effects: []resource.Effect{
			{Name: "pod-firewall", Check: s.checkFirewall, After: step.Kubelet},
			{Name: CheckPodIsolation, Check: s.checkIsolation, After: step.Kubelet, Advisory: true},
		},
		Validate: s.validatePodIsolation,
	}
}

func (s *Steps) planPodIsolation(ctx context.Context) (resource.Plan, error) {
	if s.IsWindows() {
		return resource.Skip("on Windows the CNI config must do that"), nil
	}
	blocksIMDS, why, err := s.blocksIMDS(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	var closed []netip.AddrPort
	wireServer, imds := "open", "open"
	if s.blocksWireServer() {
		closed, wireServer = append(closed, wireServerPorts...), "blocked"
	}
	if blocksIMDS {
		closed, imds = append(closed, imdsPort), "blocked"
		if port, ok := endpointPort(s.Config.IMDS.Endpoint); ok && port.IsValid() && !slices.Contains(closed, port) {
			closed = append(closed, port)
		}
	}
	plan := resource.Plan{Reason: "the wire server is " + wireServer + "; IMDS is " + imds + ", since " + why}
	if closed != nil {
		plan.Add(s.firewallAtBoot(closed)...)
	}
	plan.Add(resource.Firewall{Closed: closed})
	return plan, nil
}

func (s *Steps) blocksWireServer() bool { return s.Config.Network.WireServer != config.WireServerAllow }

// firewallAtBoot keeps the addresses out of the unit, where a change would need a daemon-reload.
func (s *Steps) firewallAtBoot(closed []netip.AddrPort) []resource.Resource {
	var lines []string
	for _, port := range closed {
		lines = append(lines, port.String())
	}
	// checkIsolation says why a copy of the agent will not do. An installed one may have left a drop-in.
	dropIn := resource.File{Path: host.FirewallDropIn, Keep: true}
	if agent, err := s.Host.AgentProgram(); err == nil {
		dropIn = step.SettingsFile(host.FirewallDropIn,
			"# Kubelet does not start without the firewall, unless the agent has been uninstalled.", "[Service]",
			`ExecStartPre=/bin/sh -c 'test ! -e "$$0" || exec "$$0" isolate' `+host.UnitArgument(agent))
	}
	return []resource.Resource{step.SettingsFile(host.FirewallFile, lines...), dropIn}
}

// endpointPort returns what to close for imds.endpoint, which is nothing for the default or for loopback.
// It is false for one that the firewall cannot close.
func endpointPort(endpoint string) (_ netip.AddrPort, ok bool) {
	parsed, err := url.Parse(endpoint)
	if err != nil {
		return netip.AddrPort{}, false
	}
	name, usual := parsed.Hostname(), "80"
	if address, _ := netip.ParseAddr(name); name == "" || strings.EqualFold(name, "localhost") || address.IsLoopback() {
		return netip.AddrPort{}, true
	}
	if parsed.Scheme == "https" {
		usual = "443"
	}
	port, err := netip.ParseAddrPort(name + ":" + cmp.Or(parsed.Port(), usual))
	return port, err == nil
}

func (s *Steps) validatePodIsolation(found *step.Findings) {
	if !s.IsWindows() {
		return
	}
	const refusal = "cannot be block on Windows: put an ACL in the CNI config, and then set this to allow"
	if s.Config.Network.WireServer == config.WireServerBlock {
		found.Errorf(config.Field{"network", "wireServer"}, refusal)
	}
	if s.Config.Network.IMDS == config.IMDSBlock {
		found.Errorf(config.Field{"network", "imds"}, refusal)
	}
}
