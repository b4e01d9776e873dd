package steps

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"azure-node-agent/agent/fault"
	"azure-node-agent/metadata"
	"azure-node-agent/steps/internal/cloudconfig"
	"azure-node-agent/steps/internal/kubelet"
	"azure-node-agent/steps/internal/manifests"
)

// NodeManagerAuth is how cloud-node-manager signs in to the API server.
type NodeManagerAuth string

// The ways.
const (
	AuthKubeconfig     NodeManagerAuth = "kubeconfig"
	AuthServiceAccount NodeManagerAuth = "service-account"
)

func (o ManifestOptions) check(in *inputs) error {
	for _, name := range o.NodeManagerPullSecrets {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			// The value is not repeated: it may be the secret itself.
			return fault.New(fault.Usage, "--node-manager-pull-secret is not the name of a Secret").Fix("name one in kube-system, such as registry-login")
		}
	}
	switch {
	case !slices.Contains([]NodeManagerAuth{"", AuthKubeconfig, AuthServiceAccount}, o.NodeManagerAuth):
		return fault.New(fault.Usage, "--node-manager-auth must be %s or %s", AuthKubeconfig, AuthServiceAccount)
	case o.NodeManagerAuth == AuthKubeconfig && in.paths.PodKubeconfig == "":
		return fault.New(fault.Usage, "on Linux cloud-node-manager always uses its service account").Fix("add --os windows, or leave --node-manager-auth out")
	}
	return nil
}

func (in *inputs) nodeManagerManifests(ctx context.Context, wanted ManifestOptions) (string, error) {
	name, err := in.cloudSetting(ctx, cloudconfig.KeyCloud)
	if err != nil {
		return "", err
	}
	cloud, _ := metadata.LookupCloud(name)
	manager := manifests.NodeManager{
		Image: in.nodeManagerImage(ctx, wanted.NodeManagerImage), PullSecrets: wanted.NodeManagerPullSecrets,
		OnStack: cloud.Name == metadata.StackHubCloud || in.Config.CloudProvider.Environment.IsSet(),
	}
	if in.paths.PodKubeconfig == "" {
		return manager.Render(), nil
	}
	version, err := in.kubeletVersion(ctx)
	manager.Windows = &manifests.WindowsPod{
		// Docker runs no HostProcess pod.
		HostProcess: (err != nil || version.AtLeast(23)) && !kubelet.UsesDockershim(in.Config.Kubelet.Flags),
		Dir:         in.Host.Dir(in.paths.PodKubeconfig), Kubeconfig: in.nodeManagerKubeconfig(ctx, wanted.NodeManagerAuth),
		CloudConfig: in.paths.CloudConfig, CloudEnvironment: in.paths.CloudEnvironment,
	}
	if manager.OnStack && !manager.Windows.HostProcess {
		in.Log.Warnf("this kubelet %s runs no HostProcess pod, so cloud-node-manager does not share the node's trusted CAs; "+
			"if the stamp's CA is private, name an image that trusts it with --node-manager-image", version)
	}
	return manager.Render(), nil
}

// nodeManagerKubeconfig is empty if the pod is to use its service account. The NodeRestriction
// admission plugin lets no node change its own taints, and a TLS bootstrap gives a node's identity.
func (in *inputs) nodeManagerKubeconfig(ctx context.Context, auth NodeManagerAuth) string {
	isNode := in.Config.Discovery != nil
	if auth == AuthServiceAccount || auth == "" && isNode {
		return ""
	}
	// The certificate may be on the nodes only, and a vault is not asked for a warning's sake.
	if value := in.Config.Credentials.ClientCert; value.IsSet() && value.KeyVault == "" {
		chain, err := in.certificates(ctx, value, clientCertField())
		isNode = err == nil && slices.Contains(chain[0].Subject.Organization, "system:nodes")
	}
	if isNode {
		in.Log.Warnf("%s holds a node's identity, with which a cluster that has NodeRestriction does not let cloud-node-manager "+
			"remove the uninitialized taint; there, use --node-manager-auth %s", in.paths.PodKubeconfig, AuthServiceAccount)
	}
	return in.paths.PodKubeconfig
}

func (in *inputs) nodeManagerImage(ctx context.Context, chosen string) string {
	if chosen != "" {
		return chosen
	}
	const assumedMinor = 34
	version, err := in.kubeletVersion(ctx)
	problem := fmt.Sprintf("no release of cloud-node-manager is known for kubelet %s", version)
	if err != nil {
		version.Minor, problem = assumedMinor, "kubelet.version is not set"
	}
	image, exact := manifests.NodeManagerImage(version.Minor)
	if err != nil || !exact {
		in.Log.Warnf("%s, so the image is %s; --node-manager-image names another", problem, image)
	}
	return image
}
