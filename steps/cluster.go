package steps

import (
	"cmp"
	"context"

	"k8s.io/client-go/rest"

	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/pki"
)

// cluster is where the API server is and who vouches for it. On a control plane either may be empty.
type cluster struct {
	server string
	// ca is PEM.
	ca []byte
}

func (in *inputs) cluster(ctx context.Context) (cluster, error) {
	return fact(ctx, in, "cluster", func(ctx context.Context) (cluster, error) {
		if in.Config.Discovery != nil {
			return in.discoveredCluster(ctx)
		}
		found := cluster{server: in.Config.Cluster.APIServer}
		if !in.Config.Cluster.CA.IsSet() {
			return found, nil
		}
		authorities, err := in.certificates(ctx, in.Config.Cluster.CA, caField())
		found.ca = pki.EncodeCertificates(authorities...)
		return found, err
	})
}

// hasReadyCredentials reports whether the config holds all that kubelet's kubeconfig needs.
func (in *inputs) hasReadyCredentials() bool {
	return in.Config.Credentials.ClientCert.IsSet() && in.Config.Cluster.APIServer != "" && in.Config.Cluster.CA.IsSet()
}

// nodeClient acts as the node. A ready certificate needs nothing on the disk. Otherwise it reads
// kubelet's kubeconfig on each call, and fails until kubelet's TLS bootstrap is done.
func (in *inputs) nodeClient(ctx context.Context) (*kubeapi.Client, error) {
	if !in.hasReadyCredentials() {
		return in.kubeletClient()
	}
	found, err := in.cluster(ctx)
	if err != nil {
		return nil, err
	}
	client, err := in.clientCredentials(ctx)
	if err != nil {
		return nil, err
	}
	return in.followRotation(kubeapi.New(&rest.Config{Host: found.server, TLSClientConfig: rest.TLSClientConfig{
		CAData: found.ca, CertData: pki.EncodeCertificates(client.chain...), KeyData: client.key,
	}}))
}

// kubeletClient uses the kubeconfig that kubelet does.
func (in *inputs) kubeletClient() (*kubeapi.Client, error) {
	path := cmp.Or(in.Config.Kubelet.Flags["--kubeconfig"], in.paths.Kubeconfig)
	return in.followRotation(kubeapi.FromKubeconfig(path, in.Host.Files.Locate))
}
