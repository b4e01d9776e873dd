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
	plan := resource.Want(guardedFolders(in.Host)...)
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
	restarts := []string{kubeletService}
	plan.Add(resource.File{Path: in.paths.KubeletConfig, Content: settings.ConfigFile, Mode: 0o644, Restarts: restarts})
	plan.Warnings = append(plan.Warnings, settings.Warnings...)
	binary, _ := in.kubeletBinary()
	for _, file := range in.Host.ServiceFiles(host.Program{
		Name: kubeletService, Description: "Kubernetes node agent", Binary: binary, Args: settings.Args, Env: setup.env,
		Needs: slices.Concat(setup.needs, in.identityServices()),
	}) {
		plan.Add(resource.File{Path: file.Path, Content: file.Content, Mode: 0o644, Restarts: restarts})
	}
	return plan, nil
}
