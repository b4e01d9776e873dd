package steps

import (
	"context"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/resource"
)

const kubeletService = "kubelet"

func kubeletStep() step {
	return step{
		name:    stepKubelet,
		summary: "Start kubelet and wait for the node to join",
		needs:   []string{stepPreflight},
		plan:    planKubelet,
	}
}

func planKubelet(ctx context.Context, in *inputs) (resource.Plan, error) {
	node, err := in.node(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	settings, err := in.kubeletSettings(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	var plan resource.Plan
	wait := kubeletWait{in: in, node: node.name, goal: in.Config.Kubelet.WaitFor, healthzURL: settings.HealthzURL, planned: time.Now()}
	switch {
	case wait.needsNode() && in.isControlPlane():
		wait.goal, plan.Reason = config.WaitHealthy, "this kubelet starts the API server, so it need only be healthy"
	case in.nodeManagerAwaitsReady(ctx):
		wait.goal, plan.Reason = config.WaitRegistered, "the node-manager step waits for Ready, once it has written "+in.paths.PodKubeconfig
	case wait.goal == config.WaitRegistered && !settings.RegistersNode:
		wait.goal, plan.Reason = config.WaitHealthy, "this kubelet does not register, so it need only be healthy"
	}
	service := resource.Service{Name: kubeletService, State: resource.Running, Code: fault.KubeletStart}
	switch binary, installed := in.kubeletBinary(); {
	case in.Config.Kubelet.Unmanaged:
	case installed:
		service.Binary = binary
	default:
		plan.Add(resource.Check{Name: "kubelet is installed", Run: func(context.Context) error { return in.noKubelet() }})
	}
	plan.Add(service, resource.Check{Name: "kubelet is " + string(wait.goal), Run: wait.run})
	return plan, nil
}
