package facts

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/plaintext"
	"azure-node-agent/metadata"
	"azure-node-agent/steps/internal/cloudconfig"
	"azure-node-agent/steps/internal/kubeletconfig"
)

func CloudField(name string) config.Field { return config.Field{"cloudProvider", "config", name} }

// CloudText returns a string key of cloudProvider.config that is given in place, else "".
func (g Given) CloudText(name string) (text string) {
	_ = json.Unmarshal(g.Config.CloudProvider.Config[name].JSON, &text)
	return text
}

// CloudSetting returns a key of cloudProvider.config that is a string or a reference, else "".
func (r *Run) CloudSetting(ctx context.Context, name string) (string, error) {
	value := r.Config.CloudProvider.Config[name].Value
	if !value.IsSet() {
		return r.CloudText(name), nil
	}
	if key, known := config.LookupCloudKey(name); !known || key.Credential {
		text, err := r.Secret(ctx, value, CloudField(name)...)
		return text.Reveal(), err
	}
	content, err := r.Bytes(ctx, value, CloudField(name)...)
	if err != nil {
		return "", err
	}
	content, err = plaintext.Decode(content)
	return strings.TrimSpace(string(content)), r.ValueError(CloudField(name), err)
}

const CloudFromVault = "cannot come from Key Vault, because it says which vaults to trust"

// Cloud is the node's: the config's, else what IMDS says, else the public one.
func (r *Run) Cloud(ctx context.Context) (metadata.Cloud, error) {
	return r.cloud.Get(func() (metadata.Cloud, error) {
		field := CloudField(cloudconfig.KeyCloud)
		if r.vaultURL(r.Config.CloudProvider.Config[cloudconfig.KeyCloud].Value) != "" {
			return metadata.Cloud{}, r.FieldError(field, CloudFromVault)
		}
		name, err := r.CloudSetting(ctx, cloudconfig.KeyCloud)
		switch {
		case err != nil:
			return metadata.Cloud{}, err
		case name != "":
			cloud, err := metadata.LookupCloud(name)
			return cloud, r.ValueError(field, err)
		case r.Config.CloudProvider.Environment.IsSet():
			return metadata.LookupCloud(metadata.StackHubCloud)
		}
		vm, err := r.VM(ctx)
		if err != nil {
			return metadata.Cloud{}, err
		}
		cloud, err := metadata.LookupCloud(cmp.Or(vm.Environment, metadata.PublicCloud))
		if err != nil {
			return cloud, fault.New(fault.CloudConfig, "IMDS names an %w", err).Fix("set %s", field)
		}
		return cloud, nil
	})
}

// CloudConfigType is in lower case, and empty for the default.
func (r *Run) CloudConfigType(ctx context.Context) (string, error) {
	text, err := r.CloudSetting(ctx, cloudconfig.KeyType)
	return strings.ToLower(text), err
}

// WantsAzureJSON judges the flags as the user wrote them, and says why.
func (g Given) WantsAzureJSON() (wanted bool, why string) {
	switch mode := g.Config.CloudProvider.Write; {
	case mode != config.WriteAuto:
		return mode != config.WriteNever, "cloudProvider.write is " + string(mode)
	case !g.needsAzureJSON():
		return false, "--cloud-provider, --cloud-config and --azure-container-registry-config are all empty"
	case g.KeepsOwnAzureJSON():
		return false, "the config has no cloudProvider section, and azure.json is not the agent's"
	case g.IsControlPlane():
		return true, "a control plane always gets azure.json"
	}
	return true, "for kubelet and the cloud provider"
}

func (g Given) needsAzureJSON() bool {
	return g.IsControlPlane() || kubeletconfig.NeedsCloudConfig(g.Config.Kubelet.Flags)
}

// KeepsOwnAzureJSON reports whether the operator provides the file by other means.
func (g Given) KeepsOwnAzureJSON() bool {
	if !g.Config.CloudProvider.IsStated() {
		return g.foundAzureJSON && g.needsAzureJSON()
	}
	return g.Config.CloudProvider.Write == config.WriteNever && g.IsForeign(g.Paths.CloudConfig)
}

func (g Given) IsForeign(path string) bool { return g.Host.Exists(path) && !g.Host.Wrote(path) }
