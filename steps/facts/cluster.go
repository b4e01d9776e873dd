package facts

import (
	"context"
	"crypto/x509"
	"fmt"

	"k8s.io/client-go/rest"

	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/config"
	"azure-node-agent/agent/pki"
)

// The fields that errors about the cluster's and the node's certificates name.
var (
	CAField         = config.Field{"cluster", "ca"}
	ClientCertField = config.Field{"credentials", "clientCert"}
	clientKeyField  = config.Field{"credentials", "clientKey"}
)

// Cluster is where the API server is and who vouches for it. On a control plane either may be empty.
type Cluster struct {
	Server string
	// CA is PEM.
	CA []byte
}

func (r *Run) Cluster(ctx context.Context) (Cluster, error) {
	return r.cluster.Get(func() (Cluster, error) {
		if r.Config.Discovery != nil {
			member, err := r.Membership(ctx)
			return Cluster{Server: member.Cluster.Server, CA: []byte(member.Cluster.CA)}, err
		}
		found := Cluster{Server: r.Config.Cluster.APIServer}
		if !r.Config.Cluster.CA.IsSet() {
			return found, nil
		}
		authorities, err := r.ReadCertificates(ctx, r.Config.Cluster.CA, CAField)
		found.CA = pki.EncodeCertificates(authorities...)
		return found, err
	})
}

// HasReadyCredentials reports whether the config holds all that kubelet's kubeconfig needs.
func (g Given) HasReadyCredentials() bool {
	return g.Config.Credentials.ClientCert.IsSet() && g.Config.Cluster.APIServer != "" && g.Config.Cluster.CA.IsSet()
}

// NodeClient acts as the node. A ready certificate needs nothing on the disk. Otherwise it reads
// kubelet's kubeconfig on each call, and fails until kubelet's TLS bootstrap is done.
func (r *Run) NodeClient(ctx context.Context) (*kubeapi.Client, error) {
	if r.Offline {
		return nil, errOffline
	}
	if !r.HasReadyCredentials() {
		return r.ClientOf(r.KubeletKubeconfig())
	}
	found, err := r.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	client, err := r.ClientCredentials(ctx)
	if err != nil {
		return nil, err
	}
	keys := rest.TLSClientConfig{CAData: found.CA, CertData: pki.EncodeCertificates(client.Chain...), KeyData: client.Key}
	if rotated, found := r.SuccessorOf(client.Chain[0]); found {
		keys.CertData, keys.KeyData = rotated.PEM, rotated.PEM
	}
	return kubeapi.New(&rest.Config{Host: found.Server, TLSClientConfig: keys})
}

// ClientCredentials is a ready client certificate, and the key that has been found to match it.
type ClientCredentials struct {
	Chain []*x509.Certificate
	Key   []byte
}

func (r *Run) ClientCredentials(ctx context.Context) (ClientCredentials, error) {
	return r.clientCredentials.Get(func() (client ClientCredentials, err error) {
		given := r.Config.Credentials
		if !given.ClientCert.IsSet() || !given.ClientKey.IsSet() {
			return client, r.FieldError(config.Field{"credentials"}, "needs both clientCert and clientKey")
		}
		if client.Chain, err = r.ReadCertificates(ctx, given.ClientCert, ClientCertField); err != nil {
			return client, err
		}
		if client.Key, err = r.PEM(ctx, given.ClientKey, clientKeyField...); err != nil {
			return client, err
		}
		key, err := pki.ParseKey(client.Key)
		if err == nil && !pki.KeyMatches(client.Chain[0], key) {
			err = fmt.Errorf("is not the key of %s (%q)", ClientCertField, client.Chain[0].Subject.String())
		}
		return client, r.CertificateError(clientKeyField, err)
	})
}
