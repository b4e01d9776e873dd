// Package steps says what makes a Kubernetes node. Each step has a file, and a line in graph.
package steps

import (
	"slices"

	"azure-node-agent/agent/config"
)

// The steps that others place themselves by.
const (
	stepMetadata      = "metadata"
	stepPreflight     = "preflight"
	stepCertificates  = "certificates"
	stepContainerd    = "containerd"
	stepKubeletConfig = "kubelet-config"
	stepKubelet       = "kubelet"
)

func graph(cfg *config.NodeConfig) []step {
	return slices.Concat(
		[]step{metadataStep(), identityStep(), preflightStep()},
		hostSteps(),
		cloudSteps(),
		[]step{identityGuardStep()},
		workerSteps(),
		joinSteps(),
		controlPlaneSteps(),
		poolSteps(cfg),
	)
}
