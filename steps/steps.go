package steps

import (
	"context"
	"maps"

	"azure-node-agent/agent/cluster"
	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/cloud"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/ownnode"
	"azure-node-agent/steps/kubelet"
	"azure-node-agent/steps/step"
	"azure-node-agent/steps/system"
)

// Options is everything that the steps plan from.
type Options = facts.Options

// Graph returns the steps of one run. Facts are fetched when a step first asks, and only once.
func Graph(options Options) []resource.Step {
	run, declared := declare(options)
	needs := needsOf(declared)
	var steps []resource.Step
	for _, s := range declared {
		plan, effects, skip := s.Plan, s.Effects, ""
		switch {
		case s.Only == step.OnControlPlane && !run.IsControlPlane():
			skip = "only a control plane needs it"
		case s.Only != 0 && run.IsWindows():
			skip = "only Linux nodes need it"
		}
		if skip != "" {
			plan, effects = func(context.Context) (resource.Plan, error) { return resource.Skip("%s", skip), nil }, nil
		}
		steps = append(steps, resource.Step{
			Name: s.Name, Summary: s.Summary, Needs: needs[s.Name], After: s.After, Plan: plan,
			Effects: effects, NeedsEffects: s.Name == step.SuccessMarker,
		})
	}
	return steps
}

// declare returns the steps for this very node, and their facts.
func declare(options Options) (*facts.Run, []step.Step) {
	run := facts.New(options.WithTakeover())
	declared := graph(run)
	for _, s := range declared {
		if s.Kubelet != nil {
			run.TellKubelet(s.Kubelet)
		}
	}
	return run, declared
}

// Validate returns what the steps find wrong with the config, beyond what loading it found.
func Validate(options Options) config.Findings {
	found := &step.Findings{Config: options.Config}
	declared := graph(facts.New(options))
	for _, s := range declared {
		if s.Validate != nil {
			s.Validate(found)
		}
	}
	validateHooks(found, declared)
	return found.All
}

// Manifests returns, as YAML documents, what nodes with this config need in their cluster.
func Manifests(ctx context.Context, options Options, wanted cloud.ManifestOptions) (string, error) {
	run := facts.New(options)
	return (&cloud.Steps{Given: run.Given, Facts: run}).Manifests(ctx, wanted)
}

// Refreshers returns what must follow a change to some steps' files, or their removal.
func Refreshers(node host.View) map[string]resource.Action {
	all := system.Refreshers(node)
	maps.Copy(all, kubelet.Refreshers(node))
	return all
}

// ReportToCluster records a failure as an Event on the Node. It goes by the files on the node,
// because the config may be what failed.
func ReportToCluster(ctx context.Context, node host.View, message string) error {
	kubelet, err := ownnode.Connect(node)
	if err != nil {
		return err
	}
	defer kubelet.Client.Close()
	return cluster.RecordWarning(ctx, kubelet.Client, kubelet.Name, "ProvisioningFailed", message)
}
