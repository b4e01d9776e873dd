// Package kubelet holds the steps that check, configure and start kubelet.
package kubelet

import (
	"context"
	"sync/atomic"

	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/kubeletconfig"
)

// Facts are all that these steps may ask, beyond the config and the host.
type Facts interface {
	BootstrapRefusal(context.Context) error
	KubeletSettings(context.Context) (kubeletconfig.Settings, error)
	KubeletSetup(context.Context) (*facts.KubeletSetup, error)
	KubeletVersion(context.Context) (kubeletconfig.Version, error)
	Membership(context.Context) (facts.Membership, error)
	Node(context.Context) (facts.Node, error)
	NodeManagerAwaitsReady() bool
}

// Steps declares the steps of one run.
type Steps struct {
	facts.Given
	Facts

	// asksCluster is set in a run that reads the cluster's kubelet-config, so that its check need not.
	asksCluster atomic.Bool
}
