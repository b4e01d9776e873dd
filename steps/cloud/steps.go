// Package cloud holds the steps that tie the node to Azure: IMDS, azure.json, ACR and Azure CNI.
package cloud

import (
	"context"
	"crypto/x509"
	"net/http"

	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/config"
	"azure-node-agent/metadata"
	"azure-node-agent/steps/facts"
	"azure-node-agent/steps/internal/kubeletconfig"
)

// Facts are all that these steps may ask, beyond the config and the host.
type Facts interface {
	Bytes(ctx context.Context, value config.Value, field ...string) ([]byte, error)
	Cloud(context.Context) (metadata.Cloud, error)
	CloudConfigType(context.Context) (string, error)
	CloudSetting(ctx context.Context, name string) (string, error)
	KubeletVersion(context.Context) (kubeletconfig.Version, error)
	Membership(context.Context) (facts.Membership, error)
	Node(context.Context) (facts.Node, error)
	NodeClient(context.Context) (*kubeapi.Client, error)
	ReadCertificates(ctx context.Context, value config.Value, field config.Field) ([]*x509.Certificate, error)
	Transport(context.Context) (*http.Transport, error)
	VM(context.Context) (*metadata.Instance, error)
}

// Steps declares the steps of one run.
type Steps struct {
	facts.Given
	Facts

	configsRead facts.Once[[]string]
	earlySecret facts.Once[*cloudSecret]
}
