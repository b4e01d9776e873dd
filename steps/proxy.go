package steps

import (
	"context"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/kubelet"
	"azure-node-agent/steps/internal/proxy"
)

const (
	stepProxy = "proxy"
	// proxyFile is for root alone. Any user could read the password in a unit's Environment=.
	proxyFile = "/etc/default/azure-node-agent-proxy"
)

func proxyStep() step {
	return step{
		name:    stepProxy,
		summary: "Give the container runtime and kubelet the HTTP proxy",
		needs:   []string{stepTrustedCAs},
		before:  []string{stepContainerd, stepKubelet},
		plan:    onLinux(planProxy),
	}
}

// outboundServices are those that call out of the node, and so need its proxy and its CAs.
func (in *inputs) outboundServices() []string {
	switch {
	case kubelet.UsesDockershim(in.Config.Kubelet.Flags):
		return []string{"docker", kubeletService}
	case in.otherRuntime() != "":
		return []string{kubeletService}
	}
	return []string{containerdService, kubeletService}
}

func planProxy(ctx context.Context, in *inputs) (resource.Plan, error) {
	plan := resource.Skip("no proxy is set")
	if in.Config.Proxy.HTTP.IsSet() || in.Config.Proxy.HTTPS.IsSet() {
		settings, err := in.proxySettings(ctx, anyValue)
		if err != nil {
			return plan, err
		}
		services := in.outboundServices()
		plan = resource.Want(resource.File{
			Path: proxyFile, Content: host.EnvironmentFile(settings.Variables()), Mode: 0o600,
			Show: proxy.Show, Restarts: services,
		})
		for _, service := range services {
			dropIn := settingsFile(host.UnitDir+"/"+service+".service.d/80-azure-node-agent-proxy.conf", "[Service]", "EnvironmentFile=-"+proxyFile)
			dropIn.Restarts = []string{service}
			plan.Add(dropIn)
		}
		if settings.HTTPS == "" {
			plan.Warn("proxy.https is not set, so image pulls and other https requests go direct")
		}
	}
	// The other services have steps of their own, which restart them.
	if kubelet.UsesDockershim(in.Config.Kubelet.Flags) {
		plan.Add(resource.Service{Name: "docker", State: resource.Refreshed})
	}
	return plan, nil
}
