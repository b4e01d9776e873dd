// Package steps says what makes a Kubernetes node. Each step has a file, and a line in graph.
package steps

import "azure-node-agent/agent/config"

// The steps that others place themselves by.
const (
	stepMetadata      = "metadata"
	stepPreflight     = "preflight"
	stepCertificates  = "certificates"
	stepContainerd    = "containerd"
	stepKubeletConfig = "kubelet-config"
	stepKubelet       = "kubelet"
)

// graph lists the steps in the order that reports show them. What each needs decides when it runs.
func graph(cfg *config.NodeConfig) []step {
	return append([]step{
		metadataStep(),
		identityStep(),
		preflightStep(),

		filesStep(),
		kernelStep(),
		adminAccountStep(),
		chronyStep(),
		auditdStep(),
		rpcStep(),
		mtuStep(),
		dhcpv6Step(),
		azureCNIStep(),
		bpfMountStep(),
		trustedCAsStep(),
		proxyStep(),
		containerdStep(),
		dockerStep(),
		rebootStep(),
		gpuStep(),
		reserveStep(),

		azureJSONStep(),
		acrStep(),
		discoveryStep(),
		certificatesStep(),
		servingCertificateStep(),
		kubeconfigStep(),
		kubeletConfigStep(),
		identityGuardStep(),

		controlPlaneKeysStep(),
		etcdStep(),
		aggregationStep(),
		addonsStep(),
		kmsStep(),

		kubeletStep(),
		journaldStep(),
		tlsBootstrapStep(),
		nodeManagerStep(),
		apiServerStep(),
		cloudSecretStep(),
		controlPlaneStep(),
		podNetworkStep(),
		monitorsStep(),
		successMarkerStep(),
	}, hookSteps(cfg)...)
}
