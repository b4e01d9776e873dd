package steps

import (
	"context"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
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
		before:  []string{stepContainerd, stepDocker, stepKubelet},
		plan:    onLinux(planProxy),
	}
}

// outboundServices are those that call out of the node, and so need its proxy and its CAs.
func (in *inputs) outboundServices() []string {
	switch {
	case in.usesDocker():
		return []string{dockerService, kubeletService}
	case in.otherRuntime() != "":
		return []string{kubeletService}
	}
	return []string{containerdService, kubeletService}
}

func planProxy(ctx context.Context, in *inputs) (plan resource.Plan, err error) {
	if !in.Config.Proxy.HTTP.IsSet() && !in.Config.Proxy.HTTPS.IsSet() {
		return resource.Skip("no proxy is set"), nil
	}
	settings, err := in.proxySettings(ctx, anyValue)
	if err != nil {
		return plan, err
	}
	if settings.HTTPS == "" {
		plan.Warn("proxy.https is not set, so image pulls and other https requests go direct")
	}
	// Discovery's failure is for its own step to report. Needing that step would hold up
	// containerd on every node, proxy or not.
	keep := false
	if in.Config.Discovery != nil {
		found, err := in.cluster(ctx)
		settings.Exempt(found.server)
		if keep = err != nil; keep {
			plan.Reason = "left as it is until discovery finds the API server to exempt"
		}
	}
	services := in.outboundServices()
	plan.Add(resource.File{
		Path: proxyFile, Content: host.EnvironmentFile(settings.Variables()), Mode: 0o600,
		Show: proxy.Show, Restarts: services, Keep: keep,
	})
	for _, service := range services {
		dropIn := settingsFile(host.UnitDir+"/"+service+".service.d/80-azure-node-agent-proxy.conf", "[Service]", "EnvironmentFile=-"+proxyFile)
		dropIn.Restarts, dropIn.Keep = []string{service}, keep
		plan.Add(dropIn)
	}
	return plan, nil
}
