// Package controlplane holds the steps that only a control plane needs: keys, etcd, add-ons and the API server.
package controlplane

import (
	"context"
	"crypto/x509"

	"azure-node-agent/agent/config"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/kubeletconfig"
)

// Facts are all that these steps may ask, beyond the config and the host.
type Facts interface {
	KubeletSettings(context.Context) (kubeletconfig.Settings, error)
	Node(context.Context) (facts.Node, error)
	PEM(ctx context.Context, value config.Value, field ...string) ([]byte, error)
	ReadCertificates(ctx context.Context, value config.Value, field config.Field) ([]*x509.Certificate, error)
}

// Steps declares the steps of one run.
type Steps struct {
	facts.Given
	Facts

	keys facts.Once[*controlPlaneKeys]
}
