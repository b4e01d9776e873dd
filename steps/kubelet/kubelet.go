package kubelet

import (
	"context"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/kubeletwait"
	"azure-node-agent/steps/step"
)

func (s *Steps) Service() step.Step {
	return step.Step{
		Name:    step.Kubelet,
		Summary: "Start kubelet and wait for the node to join",
		Needs:   []string{step.Preflight},
		Plan:    s.planKubelet,
	}
}

func (s *Steps) planKubelet(ctx context.Context) (resource.Plan, error) {
	settings, err := s.KubeletSettings(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	var plan resource.Plan
	wait := kubeletwait.Wait{
		Given: s.Given, Node: settings.NodeName, Goal: s.Config.Kubelet.WaitFor, HealthzURL: settings.HealthzURL,
		Planned: time.Now(), Refusal: s.BootstrapRefusal,
	}
	switch {
	case wait.NeedsNode() && s.IsControlPlane():
		wait.Goal, plan.Reason = config.WaitHealthy, "this kubelet starts the API server, so it need only be healthy"
	case s.NodeManagerAwaitsReady():
		wait.Goal = config.WaitRegistered
		plan.Reason = "the node-manager step waits for Ready, once it has written " + s.Paths.PodKubeconfig
	case wait.Goal == config.WaitRegistered && !settings.RegistersNode:
		wait.Goal, plan.Reason = config.WaitHealthy, "this kubelet does not register, so it need only be healthy"
	}
	service := resource.Service{Name: step.KubeletService, State: resource.Running, Code: fault.KubeletStart}
	switch binary, installed := s.KubeletBinary(); {
	case s.Config.Kubelet.Unmanaged:
	case installed:
		service.Binary = binary
	default:
		plan.Add(resource.Check{Name: "kubelet is installed", Run: func(context.Context) error { return s.NoKubelet() }})
	}
	plan.Add(service, resource.Check{Name: "kubelet is " + string(wait.Goal), Run: wait.Run})
	return plan, nil
}
