package steps

import (
	"cmp"
	"context"
	"fmt"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/metadata"
	"azure-node-agent/steps/internal/cloudconfig"
	"azure-node-agent/steps/internal/kubelet"
)

const (
	flagProviderConfig = "image-credential-provider-config"
	flagProviderDir    = "image-credential-provider-bin-dir"
)

func acrStep() step {
	return step{
		name:    "acr-credentials",
		summary: "Let kubelet pull from Azure Container Registry, if the image has the credential provider",
		needs:   []string{stepAzureJSON},
		before:  []string{stepKubeletConfig, stepKubelet},
		plan:    planACR,
		kubelet: tellKubeletOfACR,
	}
}

// acrProvider is the credential provider that kubelet is to use, or the reason that there is none.
type acrProvider struct {
	dir, program, configFile string
	whyNone                  string
}

func (in *inputs) acrProvider(ctx context.Context) (acrProvider, error) {
	none := func(format string, args ...any) (acrProvider, error) {
		return acrProvider{whyNone: fmt.Sprintf(format, args...)}, nil
	}
	if wanted, _ := in.wantsAzureJSON(); !wanted && !in.keepsOwnAzureJSON() {
		return none("the provider needs azure.json, which this node does not get")
	}
	if _, at := kubelet.Stated(in.Config, flagProviderConfig, ""); at != nil {
		return none("kubelet.flags sets --%s", flagProviderConfig)
	}
	if in.Config.Kubelet.Unmanaged {
		return none("kubelet.unmanaged is set")
	}
	kubeletDir := in.Host.Dir(in.paths.KubeletConfig)
	statedDir, at := kubelet.Stated(in.Config, flagProviderDir, "")
	if at != nil && statedDir == "" {
		return none("--%s is empty", flagProviderDir)
	}
	provider := acrProvider{
		dir:        cmp.Or(statedDir, in.Host.Join(kubeletDir, "credential-provider")),
		configFile: in.Host.Join(kubeletDir, "credential-provider-config.yaml"),
	}
	// AKS and Cluster API's images use the first name, and the project's releases the second.
	for _, name := range []string{"acr-credential-provider", "azure-acr-credential-provider"} {
		provider.program = cmp.Or(provider.program, in.Host.Executable(provider.dir, name))
	}
	if provider.program == "" {
		return none("%s has no executable acr-credential-provider", provider.dir)
	}
	version, err := in.kubeletVersion(ctx)
	if err == nil && !version.AtLeast(26) {
		return none("the provider needs kubelet 1.26; on %s, set --azure-container-registry-config", version)
	}
	return provider, err
}

func planACR(ctx context.Context, in *inputs) (resource.Plan, error) {
	provider, err := in.acrProvider(ctx)
	if err != nil || provider.whyNone != "" {
		return resource.Skip("%s", provider.whyNone), err
	}
	cloud, err := in.cloud(ctx)
	var stack cloudconfig.Environment
	if err == nil && cloud.Name == metadata.StackHubCloud {
		stack, err = in.cloudEnvironment(ctx)
	}
	if err != nil {
		return resource.Plan{}, err
	}
	content, err := cloudconfig.CredentialProviderConfig(provider.program, in.paths.CloudConfig, stack)
	plan := resource.Want(resource.File{Path: provider.configFile, Content: append([]byte(host.Banner), content...), Mode: 0o644, Restarts: []string{kubeletService}})
	plan.Reason = in.Host.Join(provider.dir, provider.program)
	return plan, err
}

func tellKubeletOfACR(ctx context.Context, in *inputs, setup *kubeletSetup) error {
	provider, err := in.acrProvider(ctx)
	if err == nil && provider.whyNone == "" {
		setup.ExtraFlags["--"+flagProviderConfig] = provider.configFile
		setup.ExtraFlags["--"+flagProviderDir] = provider.dir
	}
	return err
}
