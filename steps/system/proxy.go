package system

import (
	"context"
	"encoding/json"
	"net/netip"
	"strings"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/proxy"
	"azure-node-agent/steps/step"
)

func (s *Steps) Proxy() step.Step {
	return step.Step{
		Name:    "proxy",
		Summary: "Give the container runtime and kubelet the HTTP proxy",
		Needs:   []string{stepTrustedCAs},
		Before:  []string{step.Containerd, step.Docker, step.Kubelet},
		Only:    step.OnLinux,
		Plan:    s.planProxy,
	}
}

// outboundServices are those that call out of the node, and so need its proxy and its CAs.
func (s *Steps) outboundServices() []string {
	switch {
	case s.UsesDocker():
		return []string{step.DockerService, step.KubeletService}
	case s.OtherRuntime() != "":
		return []string{step.KubeletService}
	}
	return []string{step.ContainerdService, step.KubeletService}
}

func (s *Steps) planProxy(ctx context.Context) (plan resource.Plan, err error) {
	if !s.Config.Proxy.HTTP.IsSet() && !s.Config.Proxy.HTTPS.IsSet() {
		return resource.Skip("no proxy is set"), nil
	}
	settings, err := s.ProxySettings(ctx)
	if err != nil {
		return plan, err
	}
	if settings.HTTPS == "" {
		plan.Warn("proxy.https is not set, so image pulls and other https requests go direct")
	}
	if s.OtherRuntime() != "" && !s.UsesDocker() {
		plan.Warn("the runtime at %s does not get the proxy; set it in its unit, for image pulls", s.OtherRuntime())
	}
	// Discovery's failure is for its own step to report. Needing that step would hold up
	// containerd on every node, proxy or not.
	keep := false
	if s.Config.Discovery != nil {
		found, err := s.Cluster(ctx)
		settings.Exempt(found.Server)
		if keep = err != nil; keep {
			plan.Reason = "left as it is until discovery finds the API server to exempt"
		}
	}
	if len(s.Config.Network.ServiceCIDRs) == 0 && !keep {
		if dns := s.clusterDNS(ctx); settings.Proxies(dns) {
			plan.Warn("the cluster's Services, such as its DNS at %s, are not exempt from the proxy, so a CNI plugin "+
				"may not reach the API server; set network.serviceCIDRs", dns)
		}
	}
	services := s.outboundServices()
	plan.Add(resource.File{
		Path: proxy.File, Content: host.EnvironmentFile(settings.Variables()), Mode: 0o600,
		Show: proxy.Show, Restarts: services, Keep: keep,
	})
	for _, service := range services {
		dropIn := step.SettingsFile(host.UnitDir+"/"+service+".service.d/80-azure-node-agent-proxy.conf", "[Service]",
			"EnvironmentFile=-"+proxy.File)
		dropIn.Restarts, dropIn.Keep = []string{service}, keep
		plan.Add(dropIn)
	}
	return plan, nil
}

// clusterDNS is the one address in the service range that every node knows.
func (s *Steps) clusterDNS(ctx context.Context) netip.Addr {
	stated, _ := s.KubeletSetting("cluster-dns", "clusterDNS")
	isSeparator := func(r rune) bool { return strings.ContainsRune(`[]", `, r) }
	candidates := append(strings.FieldsFunc(stated, isSeparator), s.Config.Cluster.DNSIP)
	if s.Config.Discovery != nil {
		var shared struct{ ClusterDNS []string }
		member, _ := s.Membership(ctx)
		_ = json.Unmarshal(member.Record.KubeletConfig, &shared) // A cluster need not have one.
		candidates = append(candidates, shared.ClusterDNS...)
	}
	for _, candidate := range candidates {
		// A cache on the node has a link-local address, which is no Service's.
		if address, err := netip.ParseAddr(candidate); err == nil && address.IsGlobalUnicast() {
			return address
		}
	}
	return netip.AddrFrom4([4]byte{10, 0, 0, 10})
}
