package cloud

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"azure-node-agent/agent/fault"
	"azure-node-agent/metadata"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/cloudconfig"
	"azure-node-agent/steps/internal/discovery"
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

// nodeManagerManifests returns its account, its rights and its DaemonSet.
func (s *Steps) nodeManagerManifests(ctx context.Context, wanted ManifestOptions) (string, error) {
	name, err := s.CloudSetting(ctx, cloudconfig.KeyCloud)
	if err != nil {
		return "", err
	}
	cloud, _ := metadata.LookupCloud(name)
	// There it asks Resource Manager, with the credentials in the node's azure.json, and not IMDS.
	onStack := cloud.Name == metadata.StackHubCloud || s.Config.CloudProvider.Environment.IsSet()
	var secrets []string
	for _, name := range wanted.NodeManagerPullSecrets {
		secrets = append(secrets, fmt.Sprintf("{name: %q}", name))
	}
	holds := map[string]bool{"private": len(secrets) > 0, "stack": onStack}
	image := strconv.Quote(s.nodeManagerImage(ctx, wanted.NodeManagerImage))
	values := []string{"$IMAGE", image, "$PULL_SECRETS", "[" + strings.Join(secrets, ", ") + "]"}
	account := render("node-manager-account", nil)
	if s.Paths.PodKubeconfig == "" {
		return account + render("node-manager", holds, values...), nil
	}

	kubeconfig := s.nodeManagerKubeconfig(ctx, wanted.NodeManagerAuth)
	version, err := s.KubeletVersion(ctx)
	// A HostProcess pod has the node's own network, files and trusted authorities. Docker runs none.
	hostProcess := (err != nil || version.AtLeast(23)) && !kubeletconfig.UsesDockershim(s.Config.Kubelet.Flags)
	if onStack && !hostProcess {
		s.Log.Warnf("this kubelet %s runs no HostProcess pod, so cloud-node-manager does not share the node's trusted CAs; "+
			"if the stamp's CA is private, name an image that trusts it with --node-manager-image", version)
	}
	holds["kubeconfig"], holds["hostProcess"], holds["isolated"] = kubeconfig != "", hostProcess, !hostProcess
	// The kubernetes Service needs kube-proxy and the pod network, which may be waiting for this pod.
	if server := s.configuredAPIServer(); kubeconfig == "" && server != nil {
		holds["endpoint"] = true
		values = append(values,
			"$API_HOST", strconv.Quote(server.Hostname()), "$API_PORT", strconv.Quote(cmp.Or(server.Port(), "443")))
	} else if kubeconfig == "" {
		s.Log.Warn("the config does not name the API server, so cloud-node-manager uses the kubernetes Service, " +
			"which a node that waits to be initialised may not reach; set cluster.apiServer")
	}
	// The folder is mounted, and holds the other files.
	values = append(values, "$DIR", s.Host.Dir(s.Paths.PodKubeconfig), "$KUBECONFIG", kubeconfig,
		"$CLOUD_CONFIG", s.Paths.CloudConfig, "$CLOUD_ENVIRONMENT", s.Paths.CloudEnvironment)
	return account + render("node-manager-windows", holds, values...), nil
}

// configuredAPIServer is nil if only the network could tell.
func (s *Steps) configuredAPIServer() *url.URL {
	address := s.Config.Cluster.APIServer
	switch join := s.Config.Discovery; {
	case address != "" || join == nil:
	case join.BootstrapToken != nil:
		address = "https://" + join.BootstrapToken.APIServerEndpoint
	case join.File != nil:
		// A URL, or a file that is on the nodes only, gives no address.
		content, _ := s.ReadFile(join.File.KubeConfigPath)
		file, _ := discovery.ParseKubeconfig(content, s.ReadFile)
		cluster, _ := file.Cluster()
		address = cluster.Server
	}
	if server, err := url.Parse(address); err == nil && server.Host != "" {
		return server
	}
	return nil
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

// nodeManagerPatches has the patch release to use of each minor one, from firstMinor.
var nodeManagerPatches = []int{21, 14, 15, 15, 12, 17, 12, 10, 9, 7, 0}

// nodeManagerImage defaults to the release for kubelet's version, or else the nearest one.
func (s *Steps) nodeManagerImage(ctx context.Context, chosen string) string {
	if chosen != "" {
		return chosen
	}
	const firstMinor, assumedMinor = 27, 34
	version, err := s.KubeletVersion(ctx)
	problem := fmt.Sprintf("no release of cloud-node-manager is known for kubelet %s", version)
	if err != nil {
		version.Minor, problem = assumedMinor, "kubelet.version is not set"
	}
	minor := min(max(version.Minor, firstMinor), firstMinor+len(nodeManagerPatches)-1)
	repository := "oss/kubernetes"
	if minor >= 32 {
		repository = "oss/v2/kubernetes"
	}
	image := fmt.Sprintf("mcr.microsoft.com/%s/azure-cloud-node-manager:v1.%d.%d",
		repository, minor, nodeManagerPatches[minor-firstMinor])
	if err != nil || minor != version.Minor {
		s.Log.Warnf("%s, so the image is %s; --node-manager-image names another", problem, image)
	}
	return image
}
