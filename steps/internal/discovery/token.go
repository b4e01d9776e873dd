package discovery

import (
	"context"
	"strings"

	"k8s.io/client-go/rest"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
	"k8s.io/cluster-bootstrap/token/jws"

	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/secret"
)

const (
	clusterInfoPath = "/api/v1/namespaces/kube-public/configmaps/" + bootstrapapi.ConfigMapClusterInfo

	fixToken = "make a token with `kubeadm token create`, and put it where the config reads it"
)

type configMap struct {
	Data map[string]string `json:"data"`
}

// ByToken makes one attempt at token discovery. With no pins it trusts whoever knows the token.
func ByToken(ctx context.Context, endpoint string, token secret.Text, pins []string) (Cluster, error) {
	info, err := clusterInfo(ctx, endpoint, rest.TLSClientConfig{Insecure: true})
	if err != nil {
		return Cluster{}, err
	}
	id, key, _ := strings.Cut(token.Reveal(), ".")
	kubeconfig := info.Data[bootstrapapi.KubeConfigKey]
	signature, signed := info.Data[bootstrapapi.JWSSignatureKeyPrefix+id]
	if !signed {
		// The signature of a new token is a moment late.
		return Cluster{}, kubeapi.Transient(fault.New(fault.APIServerAuth,
			"cluster-info at %s has no signature for token %s: the token is unknown or has expired", endpoint, id).Fix(fixToken))
	}
	if !jws.DetachedTokenIsValid(signature, kubeconfig, id, key) {
		return Cluster{}, fault.New(fault.Discovery, "the signature of cluster-info at %s does not match token %s",
			endpoint, id).
			Fix("check the 16 characters after the token's dot; if they are right, something on the way alters the answer")
	}
	cluster, err := published(endpoint, kubeconfig)
	if err != nil || len(pins) == 0 {
		return cluster, err
	}
	if !cluster.Matches(pins) {
		return Cluster{}, fault.New(fault.Discovery, "the CA of the cluster at %s matches no pin: it has %s",
			endpoint, strings.Join(Pins(cluster.CA), ", ")).
			Fix("if this is the right cluster, " +
				"take the hash from `kubeadm token create --print-join-command` on its control plane")
	}

	verified, err := clusterInfo(ctx, endpoint, rest.TLSClientConfig{CAData: []byte(cluster.CA)})
	if err != nil {
		return Cluster{}, err
	}
	if verified.Data[bootstrapapi.KubeConfigKey] != kubeconfig {
		return Cluster{}, fault.New(fault.Discovery, "cluster-info at %s differs when it is fetched again over verified TLS",
			endpoint).
			Fix("run again if it was being edited; otherwise something on the way alters the answer")
	}
	return cluster, nil
}

// ByKnownCA needs no token: it believes an endpoint that a CA already trusted vouches for.
func ByKnownCA(ctx context.Context, endpoint, ca string) (Cluster, error) {
	info, err := clusterInfo(ctx, endpoint, rest.TLSClientConfig{CAData: []byte(ca)})
	if err != nil {
		return Cluster{}, err
	}
	return published(endpoint, info.Data[bootstrapapi.KubeConfigKey])
}

// clusterInfo asks anonymously.
func clusterInfo(ctx context.Context, endpoint string, trust rest.TLSClientConfig) (info configMap, err error) {
	client, err := kubeapi.New(&rest.Config{Host: "https://" + endpoint, TLSClientConfig: trust})
	if err != nil {
		return info, fault.Default(fault.Discovery, err)
	}
	defer client.Close()
	err = client.Get(ctx, clusterInfoPath, &info)
	if isHidden(err) || kubeapi.IsUnauthorized(err) {
		// A control plane that is still being set up publishes it last.
		err = kubeapi.Transient(fault.New(fault.Discovery, "there is no public cluster-info: %w", err).
			Fix("run `kubeadm init phase bootstrap-token` on the control plane and allow anonymous requests, " +
				"or use discovery.file"))
	}
	return info, fault.Default(fault.Discovery, err)
}

func published(endpoint, kubeconfig string) (cluster Cluster, err error) {
	parsed, err := ParseKubeconfig([]byte(kubeconfig), nil)
	if err == nil {
		cluster, err = parsed.Cluster()
	}
	if err != nil {
		return cluster, fault.New(fault.Discovery, "cannot use the kubeconfig in cluster-info at %s: %w", endpoint, err).
			Fix("correct the ConfigMap kube-public/cluster-info")
	}
	return cluster, nil
}

// isHidden reports whether an object is missing, or not for this user to see.
func isHidden(err error) bool { return kubeapi.IsNotFound(err) || kubeapi.IsForbidden(err) }
