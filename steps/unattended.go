package steps

import (
	"context"

	"azure-node-agent/agent"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/facts"
)

// Unattended has a loaded graph's steps plan as they do when nobody has asked for the run.
func Unattended(graph agent.Graph, err error) (agent.Graph, error) {
	declare := graph.Steps
	if declare == nil {
		return graph, err
	}
	graph.Steps = func(node host.View) []resource.Step {
		steps := declare(node)
		for i, step := range steps {
			steps[i].Plan = func(ctx context.Context) (resource.Plan, error) { return step.Plan(facts.Unattended(ctx)) }
		}
		return steps
	}
	return graph, err
}
