package kubelet

import (
	"context"

	"k8s.io/apimachinery/pkg/util/sets"

	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/kubeletconfig"
	"azure-node-agent/steps/step"
)

// Every step that writes needs this one, so a config that cannot work changes nothing.
func (s *Steps) Preflight() step.Step {
	return step.Step{
		Name:     step.Preflight,
		Summary:  "Check the config against the installed kubelet",
		Needs:    []string{step.Metadata},
		Plan:     s.planPreflight,
		Validate: s.validatePreflight,
	}
}

func (s *Steps) validatePreflight(found *step.Findings) {
	if s.IsWindows() {
		// Windows would ignore these settings.
		found.All = append(found.All, s.Config.CheckForWindows()...)
	}
	found.All = append(found.All, kubeletconfig.Validate(s.Config, nil, s.IsWindows())...)
}

func (s *Steps) planPreflight(ctx context.Context) (resource.Plan, error) {
	version, err := s.KubeletVersion(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	findings := kubeletconfig.Validate(s.Config, &version, s.IsWindows())
	plan := resource.Plan{Reason: "kubelet " + version.String()}
	alreadySaid := sets.New(kubeletconfig.Validate(s.Config, nil, s.IsWindows())...)
	for _, warning := range findings.Warnings() {
		if !alreadySaid.Has(warning) {
			plan.Warn("%s", warning)
		}
	}
	return plan, findings.Err()
}
