package steps

import (
	"context"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/join"
	"azure-node-agent/steps/step"
)

// Reset returns the graph that takes a node apart. It asks for no file, so the engine then removes
// or restores all that the agent wrote.
func Reset(node host.View) []resource.Step {
	stop := func(context.Context) (resource.Plan, error) {
		// The daemon would provision the node again at once. It stays enabled for the next boot.
		plan := resource.Want(resource.Service{Name: "azure-node-agent", State: resource.Stopped})
		for _, name := range []string{step.KubeletService, "etcd", host.GuardService} {
			if node.Wrote(node.ServiceDefinition(name)) {
				plan.Add(resource.Service{Name: name, State: resource.Disabled})
			} else if name == step.KubeletService {
				plan.Add(resource.Service{Name: name, State: resource.Stopped})
			}
		}
		return plan, nil
	}
	return []resource.Step{
		{Name: "stop", Summary: "Stop the daemon and kubelet", Plan: stop},
		{
			Name: "remove-identity", Summary: "Remove the certificates that kubelet got for itself", Needs: []string{"stop"},
			Plan: func(context.Context) (resource.Plan, error) {
				return resource.Want(join.IdentityRemovals(node)...), nil
			},
		},
	}
}
