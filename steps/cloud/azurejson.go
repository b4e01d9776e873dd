package cloud

import (
	"context"
	"slices"
	"strings"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/cloudconfig"
	"azure-node-agent/steps/step"
)

func (s *Steps) AzureJSON() step.Step {
	return step.Step{
		Name:     step.AzureJSON,
		Summary:  "Write azure.json if this pool needs it, and remove it if not",
		Needs:    []string{step.Preflight},
		Before:   []string{step.KubeletConfig, step.Kubelet},
		Plan:     s.planAzureJSON,
		Validate: s.validateCloudSettings,
		Kubelet:  s.nameCloudConfig,
	}
}

func (s *Steps) cloudCredentialFiles() []string {
	return []string{s.Paths.CloudConfig, s.Paths.InTreeCloudConfig, s.Paths.CloudClientCert}
}

// withholds reports whether the config's credentials stay off the disk.
func (s *Steps) withholds(configType string) bool {
	return s.Config.CloudProvider.Write == config.WriteWithoutCredentials || configType == cloudconfig.TypeSecret
}

func (s *Steps) planAzureJSON(ctx context.Context) (resource.Plan, error) {
	wanted, why := s.WantsAzureJSON()
	if !wanted {
		return s.planNoAzureJSON(why), nil
	}
	configType, err := s.CloudConfigType(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	var plan resource.Plan
	withheld := s.withholds(configType)
	if withheld {
		plan.Forget = s.cloudCredentialFiles()
	}
	provisional := s.readsCloudSecret(configType) && s.earlyCloudSecret(ctx) == nil
	var content cloudContent
	switch {
	case provisional:
		// An in-tree kubelet starts without credentials. A control plane's pods and add-ons do not.
		content, err = s.cloudContent(ctx, !withheld && s.IsControlPlane(), nil)
		content.source, content.warnings = "not final until step cloud-secret has read the Secret", nil
	case s.readsCloudSecret(configType):
		content, err = s.resolvedCloudContent(ctx, configType, *s.earlyCloudSecret(ctx))
	default:
		content, err = s.cloudContent(ctx, !withheld, nil)
		if configType == cloudconfig.TypeSecret {
			content.source = "cloudConfigType is secret, so the config's credentials stay off the disk"
		}
	}
	if err != nil {
		return plan, err
	}
	plan.Reason, plan.Warnings = strings.TrimSuffix(why+"; "+content.source, "; "), content.warnings
	files, err := s.cloudFiles(ctx, content)
	for _, file := range files {
		file.Keep = file.Keep || provisional && s.Host.Exists(file.Path)
		plan.Add(file)
	}
	if provisional && !withheld && content.clientCert == nil {
		plan.Add(resource.File{Path: s.Paths.CloudClientCert, Keep: true})
	}
	return plan, err
}

func (s *Steps) planNoAzureJSON(why string) resource.Plan {
	plan := resource.Skip("the agent keeps no azure.json and no cloud credential on this node: %s", why)
	if s.KeepsOwnAzureJSON() {
		plan.Reason += "; the file that is there is left alone"
	}
	plan.Forget = s.cloudCredentialFiles()
	for _, path := range plan.Forget {
		if s.IsForeign(path) && !s.KeepsOwnAzureJSON() {
			plan.Warn("%s may hold a credential, but is left alone because the agent did not write it; "+
				"remove it from the image or user data", path)
		}
	}
	return plan
}

func (s *Steps) nameCloudConfig(ctx context.Context, setup *facts.KubeletSetup) error {
	wanted, _ := s.WantsAzureJSON()
	if !wanted && !s.KeepsOwnAzureJSON() {
		return nil
	}
	setup.Paths.CloudConfig = s.Paths.CloudConfig
	read, err := s.cloudConfigsRead(ctx)
	if wanted && slices.Contains(read, s.Paths.InTreeCloudConfig) {
		setup.Paths.InTreeCloudConfig = s.Paths.InTreeCloudConfig
	}
	// The ACR credential provider inherits it. Only a reader whose cloud is Azure Stack Hub looks.
	if s.Config.CloudProvider.Environment.IsSet() && wanted || s.Host.Exists(s.Paths.CloudEnvironment) {
		setup.Env[cloudconfig.EnvironmentVariable] = s.Paths.CloudEnvironment
	}
	return err
}
