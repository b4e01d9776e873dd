package steps

import (
	"context"
	"slices"
	"strings"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/internal/cloudconfig"
	"azure-node-agent/steps/internal/kubelet"
)

const stepAzureJSON = "azure-json"

func azureJSONStep() step {
	return step{
		name:     stepAzureJSON,
		summary:  "Write azure.json if this pool needs it, and remove it if not",
		needs:    []string{stepPreflight},
		before:   []string{stepKubeletConfig, stepKubelet},
		plan:     planAzureJSON,
		validate: validateCloudSettings,
		kubelet:  nameCloudConfig,
	}
}

// wantsAzureJSON judges the flags as the user wrote them, and says why.
func (in *inputs) wantsAzureJSON() (wanted bool, why string) {
	switch mode := in.Config.CloudProvider.Write; {
	case mode != config.WriteAuto:
		return mode != config.WriteNever, "cloudProvider.write is " + string(mode)
	case in.isControlPlane():
		return true, "a control plane always gets azure.json"
	case kubelet.NeedsCloudConfig(in.Config.Kubelet.Flags):
		return true, "kubelet.flags does not set all three cloud flags to empty"
	}
	return false, "--cloud-provider, --cloud-config and --azure-container-registry-config are all empty"
}

// cloudConfigType is in lower case, and empty for the default.
func (in *inputs) cloudConfigType(ctx context.Context) (string, error) {
	text, err := in.cloudSetting(ctx, cloudconfig.KeyType)
	return strings.ToLower(text), err
}

func (in *inputs) cloudCredentialFiles() []string {
	return []string{in.paths.CloudConfig, in.paths.InTreeCloudConfig, in.paths.CloudClientCert}
}

func planAzureJSON(ctx context.Context, in *inputs) (resource.Plan, error) {
	wanted, why := in.wantsAzureJSON()
	if !wanted {
		return planNoAzureJSON(in, why), nil
	}
	configType, err := in.cloudConfigType(ctx)
	if err != nil {
		return resource.Plan{}, err
	}
	var plan resource.Plan
	withheld := in.Config.CloudProvider.Write == config.WriteWithoutCredentials || configType == cloudconfig.TypeSecret
	if withheld {
		plan.Forget = in.cloudCredentialFiles()
	}
	provisional := in.readsCloudSecret(configType) && in.earlyCloudSecret(ctx) == nil
	var content cloudContent
	switch {
	case provisional:
		// An in-tree kubelet starts without credentials. A control plane's pods and add-ons do not.
		content, err = in.cloudContent(ctx, !withheld && in.isControlPlane(), nil)
		content.source, content.warnings = "not final until step cloud-secret has read the Secret", nil
	case in.readsCloudSecret(configType):
		content, err = in.resolvedCloudContent(ctx, configType, *in.earlyCloudSecret(ctx))
	default:
		content, err = in.cloudContent(ctx, !withheld, nil)
		if configType == cloudconfig.TypeSecret {
			content.source = "cloudConfigType is secret, so the config's credentials stay off the disk"
		}
	}
	if err != nil {
		return plan, err
	}
	plan.Reason, plan.Warnings = strings.TrimSuffix(why+"; "+content.source, "; "), content.warnings
	files, err := in.cloudFiles(ctx, content)
	for _, file := range files {
		file.Keep = file.Keep || provisional && in.Host.Exists(file.Path)
		plan.Add(file)
	}
	if provisional && !withheld && content.clientCert == nil {
		plan.Add(resource.File{Path: in.paths.CloudClientCert, Keep: true})
	}
	return plan, err
}

func planNoAzureJSON(in *inputs, why string) resource.Plan {
	plan := resource.Skip("the agent keeps no azure.json and no cloud credential on this node: %s", why)
	if in.keepsOwnAzureJSON() {
		plan.Reason += "; the file that is there is left alone"
	}
	plan.Forget = in.cloudCredentialFiles()
	for _, path := range plan.Forget {
		if in.isForeign(path) && !in.keepsOwnAzureJSON() {
			plan.Warn("%s may hold a credential, but is left alone because the agent did not write it; remove it from the image or user data", path)
		}
	}
	return plan
}

func (in *inputs) isForeign(path string) bool { return in.Host.Exists(path) && !in.Host.Wrote(path) }

func nameCloudConfig(ctx context.Context, in *inputs, setup *kubeletSetup) error {
	wanted, _ := in.wantsAzureJSON()
	if !wanted && !in.keepsOwnAzureJSON() {
		return nil
	}
	setup.Paths.CloudConfig = in.paths.CloudConfig
	read, err := in.cloudConfigsRead(ctx)
	if wanted && slices.Contains(read, in.paths.InTreeCloudConfig) {
		setup.Paths.InTreeCloudConfig = in.paths.InTreeCloudConfig
	}
	// The ACR credential provider inherits it. Only a reader whose cloud is Azure Stack Hub looks.
	if in.Config.CloudProvider.Environment.IsSet() && wanted || in.Host.Exists(in.paths.CloudEnvironment) {
		setup.env[cloudconfig.EnvironmentVariable] = in.paths.CloudEnvironment
	}
	return err
}

// keepsOwnAzureJSON reports whether the operator provides the file by other means.
func (in *inputs) keepsOwnAzureJSON() bool {
	return in.Config.CloudProvider.Write == config.WriteNever && in.isForeign(in.paths.CloudConfig)
}
