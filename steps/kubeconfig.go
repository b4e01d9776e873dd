package steps

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"azure-node-agent/agent/resource"
)

const stepKubeconfig = "kubeconfig"

func kubeconfigStep() step {
	return step{
		name:    stepKubeconfig,
		summary: "Point kubelet at the API server with the node's client certificate",
		needs:   []string{stepCertificates},
		before:  []string{stepKubelet},
		plan:    planKubeconfig,
	}
}

func planKubeconfig(_ context.Context, in *inputs) (resource.Plan, error) {
	switch {
	case in.Config.Kubelet.Unmanaged:
		return resource.Skip("kubelet.unmanaged is set"), nil
	case in.Config.Discovery != nil:
		return resource.Skip("kubelet writes its own after its TLS bootstrap"), nil
	case !in.hasReadyCredentials():
		return resource.Skip("the config has no API server or no client certificate"), nil
	}
	const name = "default"
	server := in.Config.Cluster.APIServer
	content, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server, CertificateAuthority: in.paths.CA}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {ClientCertificate: in.paths.ClientCert, ClientKey: in.paths.ClientKey}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
	if err != nil {
		return resource.Plan{}, err
	}
	return resource.Plan{Reason: server, Resources: []resource.Resource{
		resource.File{Path: in.paths.Kubeconfig, Content: content, Mode: 0o600, Restarts: []string{kubeletService}, Show: outlineKubeconfig},
	}}, nil
}

// outlineKubeconfig shows only servers and paths: a kubeconfig found on the disk may embed a key.
func outlineKubeconfig(content []byte) string {
	kubeconfig, err := clientcmd.Load(content)
	if err != nil {
		return "(not a kubeconfig)\n"
	}
	var outline strings.Builder
	line := func(key, value string) {
		if value != "" {
			fmt.Fprintf(&outline, "%s: %s\n", key, value)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(kubeconfig.Clusters)) {
		line("server", kubeconfig.Clusters[name].Server)
		line("certificate-authority", kubeconfig.Clusters[name].CertificateAuthority)
	}
	for _, name := range slices.Sorted(maps.Keys(kubeconfig.AuthInfos)) {
		line("client-certificate", kubeconfig.AuthInfos[name].ClientCertificate)
		line("client-key", kubeconfig.AuthInfos[name].ClientKey)
	}
	return outline.String()
}
