package kubelet

import (
	"context"
	"slices"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/kubeletconfig"
	"azure-node-agent/steps/step"
)

func (s *Steps) ConfigFiles() step.Step {
	return step.Step{
		Name:    step.KubeletConfig,
		Summary: "Write kubelet's config file, flags and service",
		Needs:   []string{step.Certificates},
		Before:  []string{step.Kubelet},
		Plan:    s.planKubeletConfig,
	}
}

func (s *Steps) planKubeletConfig(ctx context.Context) (resource.Plan, error) {
	var plan resource.Plan
	for _, dir := range s.Paths.PrivateDirs {
		plan.Add(resource.Directory{Path: dir, Mode: 0o700})
	}
	plan.Add(resource.Directory{Path: s.Paths.Manifests})
	if s.Config.Kubelet.Unmanaged {
		plan.Reason = "kubelet.unmanaged is set, so only the folder for static pods is made"
		return plan, nil
	}
	setup, err := s.KubeletSetup(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	settings, err := s.KubeletSettings(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	removals, err := s.checkpointRemovals(ctx, kubeletconfig.Layered(s.Config, setup.ClusterConfig, setup.ExtraConfig))
	if err != nil {
		return resource.Plan{}, err
	}
	if s.Takeover != nil {
		// Preflight may have been left out.
		if err := s.checkTakeover(ctx); err != nil {
			return resource.Plan{}, err
		}
		plan.Add(step.PlainFile(s.TakeoverPath(), s.Takeover.Record()))
	}
	plan.Add(removals...)
	plan.Add(s.imageVariables()...)
	plan.Add(step.PlainFile(s.Paths.KubeletConfig, settings.ConfigFile, step.KubeletService))
	plan.Warnings = append(plan.Warnings, settings.Warnings...)
	binary, _ := s.KubeletBinary()
	program := host.Program{
		Name: step.KubeletService, Description: "Kubernetes node agent",
		Binary: binary, Args: settings.Args, Env: setup.Env, Needs: setup.Needs,
	}
	if guard := s.Host.Guard().Service; guard != nil {
		program.Needs = append(slices.Clone(program.Needs), guard.Name)
	}
	plan.Add(s.kubeletFiles(ctx, program, settings.ConfigFile)...)
	return plan, nil
}
