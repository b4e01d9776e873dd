package steps

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/plaintext"
	"azure-node-agent/metadata"
	"azure-node-agent/steps/internal/cloudconfig"
)

func cloudField(name string) config.Field { return config.Field{"cloudProvider", "config", name} }

// cloudText returns a string key of cloudProvider.config that is given in place, else "".
func (in *inputs) cloudText(name string) (text string) {
	_ = json.Unmarshal(in.Config.CloudProvider.Config[name].JSON, &text)
	return text
}

// cloudSetting returns a key of cloudProvider.config that is a string or a reference, else "".
func (in *inputs) cloudSetting(ctx context.Context, name string) (string, error) {
	value := in.Config.CloudProvider.Config[name].Value
	if !value.IsSet() {
		return in.cloudText(name), nil
	}
	if key, known := config.LookupCloudKey(name); !known || key.Credential {
		text, err := in.secret(ctx, value, cloudField(name)...)
		return text.Reveal(), err
	}
	content, err := in.bytes(ctx, value, cloudField(name)...)
	if err != nil {
		return "", err
	}
	content, err = plaintext.Decode(content)
	return strings.TrimSpace(string(content)), in.valueError(cloudField(name), err)
}

// cloud is the node's: the config's, else what IMDS says, else the public one.
func (in *inputs) cloud(ctx context.Context) (metadata.Cloud, error) {
	return fact(ctx, in, "cloud", func(ctx context.Context) (metadata.Cloud, error) {
		field := cloudField(cloudconfig.KeyCloud)
		if in.Config.CloudProvider.Config[cloudconfig.KeyCloud].Value.KeyVault != "" {
			return metadata.Cloud{}, in.configError(field, cloudFromVault)
		}
		name, err := in.cloudSetting(ctx, cloudconfig.KeyCloud)
		switch {
		case err != nil:
			return metadata.Cloud{}, err
		case name != "":
			cloud, err := metadata.LookupCloud(name)
			return cloud, in.valueError(field, err)
		case in.Config.CloudProvider.Environment.IsSet():
			return metadata.LookupCloud(metadata.StackHubCloud)
		}
		vm, err := in.instance(ctx)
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

const cloudFromVault = "cannot come from Key Vault, because it says which vaults to trust"

// cloudSettings reads the keys of cloudProvider.config that are wanted, all at once.
func (in *inputs) cloudSettings(ctx context.Context, wanted func(string, config.CloudSetting) bool) (cloudconfig.Document, error) {
	settings := maps.Clone(in.Config.CloudProvider.Config)
	maps.DeleteFunc(settings, func(name string, setting config.CloudSetting) bool { return !wanted(name, setting) })
	names := slices.Sorted(maps.Keys(settings))
	texts := make([]string, len(names))
	var group errgroup.Group
	for i, name := range names {
		if settings[name].Value.IsSet() {
			group.Go(func() (err error) {
				texts[i], err = in.cloudSetting(ctx, name)
				return err
			})
		}
	}
	err := group.Wait()
	if err != nil {
		return nil, err
	}
	document := cloudconfig.Document{}
	for i, name := range names {
		if settings[name].Value.IsSet() {
			err = document.SetText(name, texts[i])
		} else {
			err = document.Set(name, settings[name].JSON)
		}
		if err != nil {
			return nil, in.valueError(cloudField(name), err)
		}
	}
	return document, nil
}

func validateCloudSettings(in *inputs) config.Findings {
	cfg, provider := in.Config, in.Config.CloudProvider
	var found config.Findings
	at := cloudField(cloudconfig.KeyCloud)
	if provider.Config[cloudconfig.KeyCloud].Value.KeyVault != "" {
		found = append(found, cfg.Errorf(at, cloudFromVault))
	}
	if name := in.cloudText(cloudconfig.KeyCloud); name != "" {
		if cloud, err := metadata.LookupCloud(name); err != nil {
			found = append(found, cfg.Errorf(at, "%v", err))
		} else if provider.Environment.IsSet() && cloud.Name != metadata.StackHubCloud {
			found = append(found, cfg.Errorf(fieldCloudEnvironment, "is read only when the cloud is %s, not %s; remove one of the two", metadata.StackHubCloud, cloud.Name))
		}
	}
	if provider.Environment.IsInline() {
		content, _ := config.Resolver{}.Bytes(context.Background(), provider.Environment)
		if _, err := cloudconfig.ParseEnvironment(content); err != nil {
			found = append(found, cfg.Errorf(fieldCloudEnvironment, "%v", err))
		}
	}
	if provider.ClientCert.IsInline() {
		content, _ := config.Resolver{}.Bytes(context.Background(), provider.ClientCert)
		if _, err := cloudconfig.ParseClientCert(content); err != nil {
			found = append(found, cfg.Errorf(fieldCloudClientCert, "%v", err))
		}
	}
	if path := in.cloudText(cloudconfig.KeyCertPath); provider.ClientCert.IsSet() && path != "" && path != in.paths.CloudClientCert {
		found = append(found, cfg.Errorf(cloudField(cloudconfig.KeyCertPath), "cannot be used with %s, which the agent writes to %s; keep one", fieldCloudClientCert, in.paths.CloudClientCert))
	}
	if provider.ClientCert.IsSet() && provider.Config[cloudconfig.KeyClientSecret].Value.IsSet() {
		found = append(found, cfg.Warnf(fieldCloudClientCert, "is not used while %s is set, which the providers prefer", cloudconfig.KeyClientSecret))
	}
	return found
}
