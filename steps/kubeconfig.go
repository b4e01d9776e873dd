package steps

import (
	"bytes"
	"context"
	"encoding/pem"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"azure-node-agent/agent/pki"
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

func planKubeconfig(ctx context.Context, in *inputs) (resource.Plan, error) {
	switch {
	case in.Config.Kubelet.Unmanaged:
		return resource.Skip("kubelet.unmanaged is set"), nil
	case in.Config.Discovery != nil:
		return resource.Skip("kubelet writes its own after its TLS bootstrap"), nil
	case !in.hasReadyCredentials():
		return resource.Skip("the config has no API server or no client certificate"), nil
	}
	cluster := clientcmdapi.Cluster{Server: in.Config.Cluster.APIServer, CertificateAuthority: in.paths.CA}
	file, err := kubeconfigFile(in.paths.Kubeconfig, cluster, clientcmdapi.AuthInfo{ClientCertificate: in.paths.ClientCert, ClientKey: in.paths.ClientKey})
	file.Restarts = []string{kubeletService}
	if in.paths.Kubeconfig == in.paths.PodKubeconfig {
		file, err = in.sharedKubeconfig(ctx)
	}
	return resource.Plan{Reason: cluster.Server, Resources: []resource.Resource{file}}, err
}

// sharedKubeconfig serves kubelet and a pod. It follows a kubelet that rotates the ready certificate.
func (in *inputs) sharedKubeconfig(ctx context.Context) (resource.File, error) {
	found, err := in.cluster(ctx)
	if err != nil {
		return resource.File{}, err
	}
	client, err := in.clientCredentials(ctx)
	if err != nil {
		return resource.File{}, err
	}
	credentials := append(pki.EncodeCertificates(client.chain...), client.key...)
	rotated, hasRotated := in.rotatedFrom(client.chain[0])
	if hasRotated {
		credentials = rotated.pem
	}
	file, err := in.podKubeconfig(found, credentials)
	// Kubelet need not restart to be told of a certificate that it got itself.
	if now, _ := in.Host.Files.ReadFile(file.Path); !hasRotated || !bytes.Contains(now, []byte("server: "+found.server+"\n")) {
		file.Restarts = []string{kubeletService}
	}
	return file, err
}

// podKubeconfig names no other file. The credentials are a certificate chain and its key, as PEM.
func (in *inputs) podKubeconfig(found cluster, credentials []byte) (resource.File, error) {
	var user clientcmdapi.AuthInfo
	for block, rest := pem.Decode(credentials); block != nil; block, rest = pem.Decode(rest) {
		switch {
		case strings.HasSuffix(block.Type, "PRIVATE KEY"):
			user.ClientKeyData = pem.EncodeToMemory(block)
		case block.Type == "CERTIFICATE":
			user.ClientCertificateData = append(user.ClientCertificateData, pem.EncodeToMemory(block)...)
		}
	}
	return kubeconfigFile(in.paths.PodKubeconfig, clientcmdapi.Cluster{Server: found.server, CertificateAuthorityData: found.ca}, user)
}

func kubeconfigFile(path string, cluster clientcmdapi.Cluster, user clientcmdapi.AuthInfo) (resource.File, error) {
	const name = "default"
	content, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: &cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: &user},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
	return resource.File{Path: path, Content: content, Mode: 0o600, Show: outlineKubeconfig}, err
}

// outlineKubeconfig shows only servers, paths and whose certificate it is: a kubeconfig may embed a key.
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
		if embedded := kubeconfig.AuthInfos[name].ClientCertificateData; len(embedded) > 0 {
			line("client-certificate-data", strings.Join(strings.Fields(pki.DescribeFully(embedded)), " "))
		}
		line("client-key", kubeconfig.AuthInfos[name].ClientKey)
	}
	return outline.String()
}
