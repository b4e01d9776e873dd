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

	"azure-node-agent/agent/config"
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
	dirs := s.Paths.CredentialProviderDirs
	if stated, at := s.KubeletSetting(flagProviderDir, ""); at != nil && stated == "" {
		return none("--%s is empty", flagProviderDir)
	} else if at != nil {
		dirs = []string{stated}
	}
	provider := acrProvider{configFile: s.Host.Join(s.Host.Dir(s.Paths.KubeletConfig), "credential-provider-config.yaml")}
	if provider.dir, provider.program = s.findACRProvider(dirs); provider.program == "" {
		return none("%s has no executable acr-credential-provider", strings.Join(dirs, " or "))
	}
	// Nobody has asked for a restart of a kubelet that was set up while the image had a provider elsewhere.
	if provider.dir != dirs[0] {
		if flags, err := s.Host.ServiceFlags(step.KubeletService); err == nil && flags["--"+flagProviderDir] == "" {
			return none("kubelet is set up without the provider in %s; to restart it with that, set --%s",
				provider.dir, flagProviderDir)
		}
	}
	version, err := s.KubeletVersion(ctx)
	if err == nil && !version.AtLeast(26) {
		return none("the provider needs kubelet 1.26; on %s, set --azure-container-registry-config", version)
	}
	return provider, err
}

func (s *Steps) findACRProvider(dirs []string) (dir, program string) {
	for _, dir := range dirs {
		// AKS and Cluster API's images use the first name, and the project's releases the second.
		for _, name := range []string{"acr-credential-provider", "azure-acr-credential-provider"} {
			if program := s.Host.Executable(dir, name); program != "" {
				return dir, program
			}
		}
	}
	return "", ""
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
	if s.lacksRegistrySignIn(ctx) {
		plan.Warn("the provider cannot pull private images: it signs in with %s or %s, and azure.json has neither",
			cloudconfig.KeyManagedIdentity, cloudconfig.KeyClientSecret)
	}
	return plan, err
}

// lacksRegistrySignIn is false where that is not known, as when the cluster's Secret completes the file.
func (s *Steps) lacksRegistrySignIn(ctx context.Context) bool {
	if s.KeepsOwnAzureJSON() {
		content, _ := s.Host.Files.ReadFile(s.Paths.CloudConfig)
		document, err := cloudconfig.Parse(content)
		return err == nil && !document.SignsInToRegistry()
	}
	configType, err := s.CloudConfigType(ctx)
	if err != nil || s.readsCloudSecret(configType) {
		return false
	}
	document, err := s.cloudSettings(ctx, func(name string, _ config.CloudSetting) bool {
		return name == cloudconfig.KeyManagedIdentity || name == cloudconfig.KeyClientSecret && !s.withholds(configType)
	})
	return err == nil && !document.SignsInToRegistry()
}

func (s *Steps) tellKubeletOfACR(ctx context.Context, setup *facts.KubeletSetup) error {
	provider, err := s.acrProvider(ctx)
	if err == nil && provider.whyNone == "" {
		setup.ExtraFlags["--"+flagProviderConfig] = provider.configFile
		setup.ExtraFlags["--"+flagProviderDir] = provider.dir
	}
	return err
}
