package cloud

import (
	"context"
	"strings"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/steps/cloud/manifests"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/cloudconfig"
	"azure-node-agent/steps/internal/kubeletconfig"
)

// ManifestOptions says what to print beyond what the config decides.
type ManifestOptions struct {
	// Secret adds the cloud config Secret, with its credentials.
	Secret bool
	// NodeManagerImage replaces the release of cloud-node-manager that fits kubelet's version.
	NodeManagerImage string
	// NodeManagerPullSecrets name Secrets in kube-system with which to pull it.
	NodeManagerPullSecrets []string
	// NodeManagerAuth is how it signs in on Windows. Default: with its service account after
	// discovery, else with the node's kubeconfig.
	NodeManagerAuth string
}

// Manifests returns, as YAML documents, what nodes with this config need in their cluster.
// It may run anywhere, so it takes nothing from IMDS. Warnings go to the log.
func (s *Steps) Manifests(ctx context.Context, wanted ManifestOptions) (string, error) {
	if err := s.checkManifestOptions(wanted); err != nil {
		return "", err
	}
	configType, err := s.CloudConfigType(ctx)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	if wanted.Secret {
		content, err := s.secretCloudConfig(ctx, configType)
		if err != nil {
			return "", err
		}
		out.WriteString(manifests.Secret(content))
	}
	if configType != cloudconfig.TypeFile {
		out.WriteString(manifests.Readers(s.readsCloudSecret(configType)))
	}
	if kubeletconfig.UsesExternalProvider(s.Config.Kubelet.Flags) {
		documents, err := s.nodeManagerManifests(ctx, wanted)
		if err != nil {
			return "", err
		}
		out.WriteString(documents)
	}
	return out.String(), nil
}

func (s *Steps) secretCloudConfig(ctx context.Context, configType string) ([]byte, error) {
	document, err := s.cloudSettings(ctx, func(string, config.CloudSetting) bool { return true })
	if err != nil {
		return nil, err
	}
	if len(document) == 0 {
		return nil, fault.New(fault.Usage, "cloudProvider.config is empty, so the Secret would be too").
			Fix("give its keys there, or leave the Secret out")
	}
	if _, err := document.SettleCloud(); err != nil {
		return nil, s.ValueError(facts.CloudField(cloudconfig.KeyCloud), err)
	}
	if lacking := document.Lacks(); configType == cloudconfig.TypeSecret && len(lacking) > 0 {
		s.Log.Warnf("with cloudConfigType secret nothing adds to the Secret, and it lacks %s; "+
			"set them in cloudProvider.config", strings.Join(lacking, ", "))
	}
	if s.Config.CloudProvider.ClientCert.IsSet() {
		s.Log.Warnf("%s is a file on each node, and is not in the Secret", fieldCloudClientCert)
	}
	return document.Encode(), nil
}
