package join

import (
	"bytes"
	"context"
	"encoding/pem"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"azure-node-agent/agent/pki"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/step"
)

func (s *Steps) Kubeconfig() step.Step {
	return step.BeforeKubelet(step.Kubeconfig, "Point kubelet at the API server with the node's client certificate",
		s.planKubeconfig, step.Certificates)
}

func (s *Steps) planKubeconfig(ctx context.Context) (resource.Plan, error) {
	switch {
	case s.Config.Kubelet.Unmanaged:
		return resource.Skip("kubelet.unmanaged is set"), nil
	case s.Config.Discovery != nil:
		return resource.Skip("kubelet writes its own after its TLS bootstrap"), nil
	case !s.HasReadyCredentials():
		return resource.Skip("the config has no API server or no client certificate"), nil
	}
	cluster := clientcmdapi.Cluster{Server: s.Config.Cluster.APIServer, CertificateAuthority: s.Paths.CA}
	user := clientcmdapi.AuthInfo{ClientCertificate: s.Paths.ClientCert, ClientKey: s.Paths.ClientKey}
	file, err := step.KubeconfigFile(s.Paths.Kubeconfig, "default", "default", cluster, user)
	file.Restarts, file.Secrecy = []string{step.KubeletService}, resource.NotSecret
	if s.Paths.Kubeconfig == s.Paths.PodKubeconfig {
		file, err = s.sharedKubeconfig(ctx)
	}
	file.NamesServer = true
	return resource.Plan{Reason: cluster.Server, Resources: []resource.Resource{file}}, err
}

// sharedKubeconfig serves kubelet and a pod. It follows a kubelet that rotates the ready certificate.
func (s *Steps) sharedKubeconfig(ctx context.Context) (resource.File, error) {
	client, err := s.ClientCredentials(ctx)
	if err != nil {
		return resource.File{}, err
	}
	credentials := append(pki.EncodeCertificates(client.Chain...), client.Key...)
	rotated, hasRotated := s.RotatedFrom(client.Chain[0])
	if hasRotated {
		credentials = rotated.PEM
	}
	file, err := s.podKubeconfig(ctx, credentials)
	// Kubelet need not restart to be told of a certificate that it got itself.
	if now, _ := s.Host.Files.ReadFile(file.Path); !hasRotated ||
		!bytes.Contains(now, []byte("server: "+s.Config.Cluster.APIServer+"\n")) {
		file.Restarts = []string{step.KubeletService}
	}
	return file, err
}

// podKubeconfig names no other file. The credentials are a certificate chain and its key, as PEM.
func (s *Steps) podKubeconfig(ctx context.Context, credentials []byte) (resource.File, error) {
	found, err := s.Cluster(ctx)
	if err != nil {
		return resource.File{}, err
	}
	cluster := clientcmdapi.Cluster{Server: found.Server, CertificateAuthorityData: found.CA}
	return step.KubeconfigFile(s.Paths.PodKubeconfig, "default", "default", cluster, embeddedUser(credentials))
}

func embeddedUser(credentials []byte) (user clientcmdapi.AuthInfo) {
	for block, rest := pem.Decode(credentials); block != nil; block, rest = pem.Decode(rest) {
		switch {
		case strings.HasSuffix(block.Type, "PRIVATE KEY"):
			user.ClientKeyData = pem.EncodeToMemory(block)
		case block.Type == "CERTIFICATE":
			user.ClientCertificateData = append(user.ClientCertificateData, pem.EncodeToMemory(block)...)
		}
	}
	return user
}
