// Package system holds the steps that prepare the operating system: files, kernel, trust, proxy, services and hooks.
package system

import (
	"context"
	"crypto/x509"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/secret"
	"azure-node-agent/metadata"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/proxy"
)

// Facts are all that these steps may ask, beyond the config and the host.
type Facts interface {
	Cluster(context.Context) (facts.Cluster, error)
	ExtraCAs(context.Context) ([]*x509.Certificate, error)
	FileContent(ctx context.Context, index int) ([]byte, error)
	Membership(context.Context) (facts.Membership, error)
	ProxySettings(context.Context) (proxy.Settings, error)
	Secret(ctx context.Context, value config.Value, field ...string) (secret.Text, error)
	VM(context.Context) (*metadata.Instance, error)
}

// Steps declares the steps of one run.
type Steps struct {
	facts.Given
	Facts
}
