package join

import (
	"context"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/step"
)

const stepIdentityGuard = "identity-guard"

func (s *Steps) IdentityGuard() step.Step {
	return step.BeforeKubelet(stepIdentityGuard, "Let kubelet start on this VM only",
		s.planIdentityGuard, step.KubeletConfig, step.ServingCertificate, step.Kubeconfig)
}

func (s *Steps) planIdentityGuard(ctx context.Context) (plan resource.Plan, _ error) {
	guard := s.Host.Guard()
	switch {
	case s.Config.Kubelet.Unmanaged:
		plan, guard.Service = resource.Skip("kubelet.unmanaged is set"), nil
	case guard.Record.Content == nil:
		plan = resource.Skip("the firmware gives no machine ID")
		plan.Add(resource.File{Path: guard.Record.Path, Keep: true})
	default:
		plan.Add(step.PlainFile(guard.Record.Path, guard.Record.Content))
		if guard.Flaw != "" {
			plan.Warn("on a copy of this disk kubelet would start with this node's identity, since %s", guard.Flaw)
		}
	}
	if guard.Service != nil {
		plan.Add(step.ServiceFiles(s.Host, *guard.Service)...)
		plan.Add(resource.Service{Name: host.GuardService, State: resource.Running})
	} else if s.Host.Wrote(s.Host.ServiceDefinition(host.GuardService)) {
		plan.Add(resource.Service{Name: host.GuardService, State: resource.Disabled})
	}
	node, err := s.Node(ctx)
	if err == nil && node.VM.VMID != "" {
		plan.Add(resource.File{Path: s.VMRecordPath(), Content: node.VMRecord(), Mode: 0o644, Generated: true})
	}
	return plan, err
}
