package cloud

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeletv1 "k8s.io/kubelet/config/v1"
	"sigs.k8s.io/yaml"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/resource"
	"azure-node-agent/metadata"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/cloudconfig"
	"azure-node-agent/steps/step"
)

const (
	flagProviderConfig = "image-credential-provider-config"
	flagProviderDir    = "image-credential-provider-bin-dir"
)

func (s *Steps) ACR() step.Step {
	return step.Step{
		Name:    "acr-credentials",
		Summary: "Let kubelet pull from Azure Container Registry, if the image has the credential provider",
		Needs:   []string{step.AzureJSON},
		Before:  []string{step.KubeletConfig, step.Kubelet},
		Plan:    s.planACR,
		Kubelet: s.tellKubeletOfACR,
	}
}

// acrProvider is the credential provider that kubelet is to use, or the reason that there is none.
type acrProvider struct {
	dir, program, configFile string
	whyNone                  string
}

func (s *Steps) acrProvider(ctx context.Context) (acrProvider, error) {
	none := func(format string, args ...any) (acrProvider, error) {
		return acrProvider{whyNone: fmt.Sprintf(format, args...)}, nil
	}
	if wanted, _ := s.WantsAzureJSON(); !wanted && !s.KeepsOwnAzureJSON() {
		return none("the provider needs azure.json, which this node does not get")
	}
	if _, at := s.KubeletSetting(flagProviderConfig, ""); at != nil {
		return none("kubelet.flags sets --%s", flagProviderConfig)
	}
	if s.Config.Kubelet.Unmanaged {
		return none("kubelet.unmanaged is set")
	}
	kubeletDir := s.Host.Dir(s.Paths.KubeletConfig)
	statedDir, at := s.KubeletSetting(flagProviderDir, "")
	if at != nil && statedDir == "" {
		return none("--%s is empty", flagProviderDir)
	}
	provider := acrProvider{
		dir:        cmp.Or(statedDir, s.Host.Join(kubeletDir, "credential-provider")),
		configFile: s.Host.Join(kubeletDir, "credential-provider-config.yaml"),
	}
	// AKS and Cluster API's images use the first name, and the project's releases the second.
	for _, name := range []string{"acr-credential-provider", "azure-acr-credential-provider"} {
		provider.program = cmp.Or(provider.program, s.Host.Executable(provider.dir, name))
	}
	if provider.program == "" {
		return none("%s has no executable acr-credential-provider", provider.dir)
	}
	version, err := s.KubeletVersion(ctx)
	if err == nil && !version.AtLeast(26) {
		return none("the provider needs kubelet 1.26; on %s, set --azure-container-registry-config", version)
	}
	return provider, err
}

func (s *Steps) planACR(ctx context.Context) (resource.Plan, error) {
	provider, err := s.acrProvider(ctx)
	if err != nil || provider.whyNone != "" {
		return resource.Skip("%s", provider.whyNone), err
	}
	cloud, err := s.Cloud(ctx)
	var stack cloudconfig.Environment
	if err == nil && cloud.Name == metadata.StackHubCloud {
		stack, err = s.cloudEnvironment(ctx)
	}
	if err != nil {
		return resource.Plan{}, err
	}
	images := []string{"*.azurecr.io", "*.azurecr.cn", "*.azurecr.de", "*.azurecr.us"}
	if stack.RegistrySuffix != "" || stack.StorageSuffix != "" {
		images = append(images, "*."+strings.TrimLeft(cmp.Or(stack.RegistrySuffix, "azsacr."+stack.StorageSuffix), "*."))
	}
	content, err := yaml.Marshal(kubeletv1.CredentialProviderConfig{
		TypeMeta: metav1.TypeMeta{APIVersion: kubeletv1.SchemeGroupVersion.String(), Kind: "CredentialProviderConfig"},
		Providers: []kubeletv1.CredentialProvider{{
			Name:                 provider.program,
			APIVersion:           "credentialprovider.kubelet.k8s.io/v1",
			MatchImages:          images,
			DefaultCacheDuration: &metav1.Duration{Duration: 10 * time.Minute},
			Args:                 []string{s.Paths.CloudConfig},
		}},
	})
	plan := resource.Want(resource.File{
		Path: provider.configFile, Content: append([]byte(host.Banner), content...),
		Mode: 0o644, Restarts: []string{step.KubeletService},
	})
	plan.Reason = s.Host.Join(provider.dir, provider.program)
	return plan, err
}

func (s *Steps) tellKubeletOfACR(ctx context.Context, setup *facts.KubeletSetup) error {
	provider, err := s.acrProvider(ctx)
	if err == nil && provider.whyNone == "" {
		setup.ExtraFlags["--"+flagProviderConfig] = provider.configFile
		setup.ExtraFlags["--"+flagProviderDir] = provider.dir
	}
	return err
}
