package steps

import (
	"context"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
)

func identityGuardStep() step {
	return step{
		name:    "identity-guard",
		summary: "Let kubelet start on this VM only",
		needs:   []string{stepKubeletConfig, stepServingCertificate, stepKubeconfig},
		before:  []string{stepKubelet},
		plan:    planIdentityGuard,
	}
}

func planIdentityGuard(_ context.Context, in *inputs) (plan resource.Plan, _ error) {
	guard := in.Host.Guard()
	switch {
	case in.Config.Kubelet.Unmanaged:
		plan, guard.Service = resource.Skip("kubelet.unmanaged is set"), nil
	case guard.Record.Content == nil:
		plan = resource.Skip("the firmware gives no machine ID")
		plan.Add(resource.File{Path: guard.Record.Path, Keep: true})
	default:
		plan.Add(resource.File{Path: guard.Record.Path, Content: guard.Record.Content, Mode: 0o644})
		if guard.Flaw != "" {
			plan.Warn("on a copy of this disk kubelet would start with this node's identity, since %s", guard.Flaw)
		}
	}
	if guard.Service != nil {
		plan.Add(in.serviceFiles(*guard.Service)...)
		plan.Add(resource.Service{Name: host.GuardService, State: resource.Running})
	} else if in.Host.Wrote(in.Host.ServiceDefinition(host.GuardService)) {
		plan.Add(resource.Service{Name: host.GuardService, State: resource.Disabled})
	}
	return plan, nil
}
