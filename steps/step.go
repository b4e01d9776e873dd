package steps

import (
	"context"
	"slices"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
)

// step is the one declaration that drives execution, validation and `agent steps`.
type step struct {
	name    string
	summary string
	needs   []string
	// before names the steps that need this one, so that adding a step changes no other.
	before []string
	// after names steps that this one waits for, even if they fail.
	after []string
	plan  planFunc

	// validate, if set, checks the step's part of the config. It reads neither references nor
	// the network, because `config validate` runs it anywhere.
	validate func(in *inputs) config.Findings
	// kubelet, if set, adds what kubelet must be told about the step's work. It is called even
	// if the step is left out of a run.
	kubelet func(ctx context.Context, in *inputs, setup *kubeletSetup) error
}

// Graph returns the steps of one run. Facts are fetched when a step first asks, and only once.
func Graph(options Options) []resource.Step {
	in := newInputs(options)
	declared := markLast(graph(in.Config))
	steps := make([]resource.Step, len(declared))
	for i, s := range declared {
		needs := slices.Clone(s.needs)
		for _, other := range declared {
			if slices.Contains(other.before, s.name) && !slices.Contains(needs, other.name) {
				needs = append(needs, other.name)
			}
		}
		steps[i] = resource.Step{
			Name: s.name, Summary: s.summary, Needs: needs, After: s.after,
			Plan: func(ctx context.Context) (resource.Plan, error) { return s.plan(ctx, in) },
		}
	}
	return steps
}

// Validate returns what the steps find wrong with the config, beyond what loading it found.
func Validate(options Options) config.Findings {
	in := newInputs(options)
	var findings config.Findings
	for _, s := range graph(in.Config) {
		if s.validate != nil {
			findings = append(findings, s.validate(in)...)
		}
	}
	return findings
}

type planFunc = func(context.Context, *inputs) (resource.Plan, error)

// isWindows says only which steps, checks and settings apply, and picks kubelet's own tables.
// How a thing is done on either system is the host's business.
func (in *inputs) isWindows() bool { return in.Host.OS == host.Windows }

// onLinux skips a step on other systems.
func onLinux(plan planFunc) planFunc {
	return func(ctx context.Context, in *inputs) (resource.Plan, error) {
		if in.isWindows() {
			return resource.Skip("only Linux nodes need it"), nil
		}
		return plan(ctx, in)
	}
}

// onControlPlane skips a step on a worker.
func onControlPlane(plan planFunc) planFunc {
	return func(ctx context.Context, in *inputs) (resource.Plan, error) {
		if !in.isControlPlane() {
			return resource.Skip("only a control plane needs it"), nil
		}
		return onLinux(plan)(ctx, in)
	}
}
