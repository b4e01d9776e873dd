package cloud

import (
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"azure-node-agent/agent/config"
	"azure-node-agent/metadata"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/cloudconfig"
	"azure-node-agent/steps/step"
)

// cloudSettings reads the keys of cloudProvider.config that are wanted, all at once.
func (s *Steps) cloudSettings(
	ctx context.Context, wanted func(string, config.CloudSetting) bool,
) (cloudconfig.Document, error) {
	settings := maps.Clone(s.Config.CloudProvider.Config)
	maps.DeleteFunc(settings, func(name string, setting config.CloudSetting) bool { return !wanted(name, setting) })
	names := slices.Sorted(maps.Keys(settings))
	texts := make([]string, len(names))
	var group errgroup.Group
	for i, name := range names {
		group.Go(func() (err error) {
			texts[i], err = s.CloudSetting(ctx, name)
			return err
		})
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
			return nil, s.ValueError(facts.CloudField(name), err)
		}
	}
	return document, nil
}

func (s *Steps) validateCloudSettings(found *step.Findings) {
	provider := s.Config.CloudProvider
	at := facts.CloudField(cloudconfig.KeyCloud)
	if provider.Config[cloudconfig.KeyCloud].Value.KeyVault != "" {
		found.Errorf(at, facts.CloudFromVault)
	}
	if name := s.CloudText(cloudconfig.KeyCloud); name != "" {
		if cloud, err := metadata.LookupCloud(name); err != nil {
			found.Errorf(at, "%v", err)
		} else if provider.Environment.IsSet() && cloud.Name != metadata.StackHubCloud {
			found.Errorf(fieldCloudEnvironment, "is read only when the cloud is %s, not %s; remove one of the two",
				metadata.StackHubCloud, cloud.Name)
		}
	}
	if provider.Environment.IsInline() {
		content, _ := config.Resolver{}.Bytes(context.Background(), provider.Environment)
		if _, err := cloudconfig.ParseEnvironment(content); err != nil {
			found.Errorf(fieldCloudEnvironment, "%v", err)
		}
	}
	if provider.ClientCert.IsInline() {
		content, _ := config.Resolver{}.Bytes(context.Background(), provider.ClientCert)
		if _, err := cloudconfig.ParseClientCert(content); err != nil {
			found.Errorf(fieldCloudClientCert, "%v", err)
		}
	}
	if path := s.CloudText(cloudconfig.KeyCertPath); provider.ClientCert.IsSet() && path != "" &&
		path != s.Paths.CloudClientCert {
		found.Errorf(facts.CloudField(cloudconfig.KeyCertPath),
			"cannot be used with %s, which the agent writes to %s; keep one", fieldCloudClientCert, s.Paths.CloudClientCert)
	}
	if provider.ClientCert.IsSet() && provider.Config[cloudconfig.KeyClientSecret].Value.IsSet() {
		found.Warnf(fieldCloudClientCert, "is not used while %s is set, which the providers prefer",
			cloudconfig.KeyClientSecret)
	}
}
