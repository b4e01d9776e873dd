package steps

import (
	"context"
	"slices"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
)

func kubeletConfigStep() step {
	return step{
		name:    stepKubeletConfig,
		summary: "Write kubelet's config file, flags and service",
		needs:   []string{stepCertificates},
		before:  []string{stepKubelet},
		plan:    planKubeletConfig,
	}
}

func planKubeletConfig(ctx context.Context, in *inputs) (resource.Plan, error) {
	var plan resource.Plan
	for _, dir := range in.paths.PrivateDirs {
		plan.Add(resource.Directory{Path: dir, Mode: 0o700})
	}
	plan.Add(resource.Directory{Path: in.paths.Manifests})
	if in.Config.Kubelet.Unmanaged {
		plan.Reason = "kubelet.unmanaged is set, so only the folder for static pods is made"
		return plan, nil
	}
	setup, err := in.kubeletSetup(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	settings, err := in.kubeletSettings(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	plan.Add(resource.File{Path: in.paths.KubeletConfig, Content: settings.ConfigFile, Mode: 0o644, Restarts: []string{kubeletService}})
	plan.Warnings = append(plan.Warnings, settings.Warnings...)
	binary, _ := in.kubeletBinary()
	program := host.Program{Name: kubeletService, Description: "Kubernetes node agent", Binary: binary, Args: settings.Args, Env: setup.env, Needs: setup.needs}
	if guard := in.Host.Guard().Service; guard != nil {
		program.Needs = append(slices.Clone(program.Needs), guard.Name)
	}
	plan.Add(in.serviceFiles(program)...)
	return plan, nil
}

// serviceFiles defines a service, and restarts it when the definition changes.
func (in *inputs) serviceFiles(program host.Program) (files []resource.Resource) {
	for _, file := range in.Host.ServiceFiles(program) {
		files = append(files, resource.File{Path: file.Path, Content: file.Content, Mode: 0o644, Restarts: []string{program.Name}})
	}
	return files
}
