package cloud

import (
	"context"
	"embed"
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/metadata"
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
		if documents, err = s.secretManifest(ctx); err != nil {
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

// secretManifest refuses a Secret that is not whole, whatever cloudConfigType says: the disk and file drivers
// take it in place of azure.json, and merge nothing.
func (s *Steps) secretManifest(ctx context.Context) (string, error) {
	document, err := s.cloudSettings(ctx, func(string, config.CloudSetting) bool { return true })
	if err != nil {
		return "", err
	}
	var implied metadata.Cloud
	if s.Config.CloudProvider.Environment.IsSet() {
		implied.Name = metadata.StackHubCloud
	}
	document.FillFrom(&metadata.Instance{}, implied)
	if _, err := document.SettleCloud(); err != nil {
		return "", s.ValueError(facts.CloudField(cloudconfig.KeyCloud), err)
	}
	needed := []string{"subscriptionId", "resourceGroup", "location"}
	if sovereignRegion.MatchString(document.Text("location")) || document.Text("tenantId") == "adfs" {
		needed = append(needed, cloudconfig.KeyCloud)
	}
	lacking := document.Lacks(needed...)
	if !document.SignsIn() {
		lacking = append(lacking, fmt.Sprintf("a way to sign in (%s, %s, %s or %s)", cloudconfig.KeyManagedIdentity,
			cloudconfig.KeyWorkloadIdentity, cloudconfig.KeyClientSecret, cloudconfig.KeyCertPath))
	}
	if len(lacking) > 0 {
		return "", fault.New(fault.Usage, "the Secret would lack %s, and the disk and file drivers read it in place of "+
			"azure.json", strings.Join(lacking, ", ")).Fix("add that to cloudProvider.config, or leave --secret out")
	}
	if s.Config.CloudProvider.ClientCert.IsSet() {
		s.Log.Warnf("%s is a file on each node, and is not in the Secret", fieldCloudClientCert)
	}
	return render("secret", nil, "$CONTENT", base64.StdEncoding.EncodeToString(document.Encode())), nil
}

var sovereignRegion = regexp.MustCompile(`(?i)^(china|us ?gov|us ?dod)`)
