package cloud

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"azure-node-agent/agent/fault"
	"azure-node-agent/metadata"
	"azure-node-agent/steps/cloud/manifests"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/cloudconfig"
	"azure-node-agent/steps/internal/kubeletconfig"
)

// The values of ManifestOptions.NodeManagerAuth.
const (
	authKubeconfig     = "kubeconfig"
	authServiceAccount = "service-account"
)

func (s *Steps) checkManifestOptions(o ManifestOptions) error {
	for _, name := range o.NodeManagerPullSecrets {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			// The value is not repeated: it may be the secret itself.
			return fault.New(fault.Usage, "--node-manager-pull-secret is not the name of a Secret").
				Fix("name one in kube-system, such as registry-login")
		}
	}
	switch {
	case !slices.Contains([]string{"", authKubeconfig, authServiceAccount}, o.NodeManagerAuth):
		return fault.New(fault.Usage, "--node-manager-auth must be %s or %s", authKubeconfig, authServiceAccount)
	case o.NodeManagerAuth == authKubeconfig && s.Paths.PodKubeconfig == "":
		return fault.New(fault.Usage, "on Linux cloud-node-manager always uses its service account").
			Fix("add --os windows, or leave --node-manager-auth out")
	}
	return nil
}

func (s *Steps) nodeManagerManifests(ctx context.Context, wanted ManifestOptions) (string, error) {
	name, err := s.CloudSetting(ctx, cloudconfig.KeyCloud)
	if err != nil {
		return "", err
	}
	cloud, _ := metadata.LookupCloud(name)
	manager := manifests.NodeManager{
		Image: s.nodeManagerImage(ctx, wanted.NodeManagerImage), PullSecrets: wanted.NodeManagerPullSecrets,
		OnStack: cloud.Name == metadata.StackHubCloud || s.Config.CloudProvider.Environment.IsSet(),
	}
	if s.Paths.PodKubeconfig == "" {
		return manager.Render(), nil
	}
	version, err := s.KubeletVersion(ctx)
	manager.Windows = &manifests.WindowsPod{
		// Docker runs no HostProcess pod.
		HostProcess: (err != nil || version.AtLeast(23)) && !kubeletconfig.UsesDockershim(s.Config.Kubelet.Flags),
		Dir:         s.Host.Dir(s.Paths.PodKubeconfig), Kubeconfig: s.nodeManagerKubeconfig(ctx, wanted.NodeManagerAuth),
		CloudConfig: s.Paths.CloudConfig, CloudEnvironment: s.Paths.CloudEnvironment,
	}
	if manager.OnStack && !manager.Windows.HostProcess {
		s.Log.Warnf("this kubelet %s runs no HostProcess pod, so cloud-node-manager does not share the node's trusted CAs; "+
			"if the stamp's CA is private, name an image that trusts it with --node-manager-image", version)
	}
	return manager.Render(), nil
}

// nodeManagerKubeconfig is empty if the pod is to use its service account. The NodeRestriction
// admission plugin lets no node change its own taints, and a TLS bootstrap gives a node's identity.
func (s *Steps) nodeManagerKubeconfig(ctx context.Context, auth string) string {
	isNode := s.Config.Discovery != nil
	if auth == authServiceAccount || auth == "" && isNode {
		return ""
	}
	// The certificate may be on the nodes only, and a vault is not asked for a warning's sake.
	if value := s.Config.Credentials.ClientCert; value.IsSet() && value.KeyVault == "" {
		chain, err := s.ReadCertificates(ctx, value, facts.ClientCertField)
		isNode = err == nil && slices.Contains(chain[0].Subject.Organization, "system:nodes")
	}
	if isNode {
		s.Log.Warnf("%s holds a node's identity, with which a cluster that has NodeRestriction does not let "+
			"cloud-node-manager remove the uninitialized taint; there, use --node-manager-auth %s",
			s.Paths.PodKubeconfig, authServiceAccount)
	}
	return s.Paths.PodKubeconfig
}

func (s *Steps) nodeManagerImage(ctx context.Context, chosen string) string {
	if chosen != "" {
		return chosen
	}
	const assumedMinor = 34
	version, err := s.KubeletVersion(ctx)
	problem := fmt.Sprintf("no release of cloud-node-manager is known for kubelet %s", version)
	if err != nil {
		version.Minor, problem = assumedMinor, "kubelet.version is not set"
	}
	image, exact := manifests.NodeManagerImage(version.Minor)
	if err != nil || !exact {
		s.Log.Warnf("%s, so the image is %s; --node-manager-image names another", problem, image)
	}
	return image
}
