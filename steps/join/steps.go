// Package join holds the steps that give the node its identity in the cluster.
package join

import (
	"context"
	"crypto/x509"

	"azure-node-agent/agent/config"
	"azure-node-agent/metadata"
	"azure-node-agent/steps/facts"
)

// Facts are all that these steps may ask, beyond the config and the host.
type Facts interface {
	BootstrapRefusal(context.Context) error
	ClientCredentials(context.Context) (facts.ClientCredentials, error)
	Cloud(context.Context) (metadata.Cloud, error)
	CloudSetting(ctx context.Context, key string) (string, error)
	Cluster(context.Context) (facts.Cluster, error)
	Membership(context.Context) (facts.Membership, error)
	Node(context.Context) (facts.Node, error)
	NodeManagerAwaitsReady() bool
	ReadCertificates(ctx context.Context, value config.Value, field config.Field) ([]*x509.Certificate, error)
}

// Steps declares the steps of one run.
type Steps struct {
	facts.Given
	Facts

	request certificateRequest
}
