package cloud

import (
	"context"
	"sync"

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
	document := cloudconfig.Document{}
	var writing sync.Mutex
	var group errgroup.Group
	for name, setting := range s.Config.CloudProvider.Config {
		if !wanted(name, setting) {
			continue
		}
		group.Go(func() error {
			text, err := s.CloudSetting(ctx, name)
			writing.Lock()
			defer writing.Unlock()
			switch {
			case err != nil:
				return err
			case setting.Value.IsSet():
				return s.ValueError(facts.CloudField(name), document.SetText(name, text))
			}
			return s.ValueError(facts.CloudField(name), document.Set(name, setting.JSON))
		})
	}
	return document, group.Wait()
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
