package steps

import (
	"context"

	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/join"
)

// Admission says which managed identities a cluster lets join.
type Admission = join.Admission

// AdmissionManifests returns the objects that a join by managed identity needs, if the config has one.
func AdmissionManifests(options Options, who Admission) (string, error) {
	return joinSteps(options).Manifests(who)
}

// Authentication returns the API server's AuthenticationConfiguration for that join.
func Authentication(ctx context.Context, options Options, who Admission) (string, error) {
	return joinSteps(options).Authentication(ctx, who)
}

func joinSteps(options Options) *join.Steps {
	run := facts.New(options)
	return &join.Steps{Given: run.Given, Facts: run}
}
