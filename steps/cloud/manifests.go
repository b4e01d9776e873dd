package cloud

import (
	"context"
	"embed"
	"encoding/base64"
	"strings"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/cloudconfig"
	"azure-node-agent/steps/internal/kubeletconfig"
)

// Each document starts with its separator, so that they can be joined in any order.
//
//go:embed manifests
var manifests embed.FS

// render leaves out each line that ends in "# if CONDITION" unless that holds, and fills in pairs of
// placeholder and value. It does without text/template, which would keep the linker from dropping
// unused methods, and so add megabytes to the binary.
func render(name string, holds map[string]bool, pairs ...string) string {
	template, _ := manifests.ReadFile("manifests/" + name + ".yaml")
	var kept strings.Builder
	for line := range strings.Lines(string(template)) {
		text, condition, conditional := strings.Cut(strings.TrimRight(line, "\r\n"), " # if ")
		if !conditional || holds[condition] {
			kept.WriteString(text + "\n")
		}
	}
	return strings.NewReplacer(pairs...).Replace(kept.String())
}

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
	var documents string
	if wanted.Secret {
		if documents, err = s.secretManifest(ctx, configType); err != nil {
			return "", err
		}
	}
	// The provider's service account, and nodes that read that Secret, may get it and no other.
	if configType != cloudconfig.TypeFile {
		documents += render("reader", nil)
	}
	if s.readsCloudSecret(configType) {
		documents += render("node-reader", nil)
	}
	if !kubeletconfig.UsesExternalProvider(s.Config.Kubelet.Flags) {
		return documents, nil
	}
	nodeManager, err := s.nodeManagerManifests(ctx, wanted)
	return documents + nodeManager, err
}

func (s *Steps) secretManifest(ctx context.Context, configType string) (string, error) {
	document, err := s.cloudSettings(ctx, func(string, config.CloudSetting) bool { return true })
	if err != nil {
		return "", err
	}
	if len(document) == 0 {
		return "", fault.New(fault.Usage, "cloudProvider.config is empty, so the Secret would be too").
			Fix("give its keys there, or leave the Secret out")
	}
	if _, err := document.SettleCloud(); err != nil {
		return "", s.ValueError(facts.CloudField(cloudconfig.KeyCloud), err)
	}
	lacking := document.Lacks("subscriptionId", "resourceGroup", "location")
	if configType == cloudconfig.TypeSecret && len(lacking) > 0 {
		s.Log.Warnf("with cloudConfigType secret nothing adds to the Secret, and it lacks %s; "+
			"set them in cloudProvider.config", strings.Join(lacking, ", "))
	}
	if s.Config.CloudProvider.ClientCert.IsSet() {
		s.Log.Warnf("%s is a file on each node, and is not in the Secret", fieldCloudClientCert)
	}
	return render("secret", nil, "$CONTENT", base64.StdEncoding.EncodeToString(document.Encode())), nil
}
