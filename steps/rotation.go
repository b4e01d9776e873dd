package steps

import (
	"crypto/tls"
	"crypto/x509"
	"strconv"
	"time"

	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/pki"
	"azure-node-agent/steps/internal/kubelet"
)

// rotatedCertificate is a client certificate that kubelet got for itself.
type rotatedCertificate struct {
	path string
	// pem holds the key too.
	pem  []byte
	pair tls.Certificate
}

// successorOf returns what kubelet uses in place of a ready certificate that has expired, if it
// rotates and has a current one. Its kubeconfig goes on naming the expired one.
func (in *inputs) successorOf(given *x509.Certificate) (rotated rotatedCertificate, found bool) {
	if given == nil || !time.Now().After(given.NotAfter) {
		return rotated, false
	}
	return in.rotatedFrom(given)
}

// rotatedFrom returns the current certificate of a kubelet that rotates and started with the given one.
func (in *inputs) rotatedFrom(given *x509.Certificate) (rotated rotatedCertificate, found bool) {
	stated, _ := kubelet.Stated(in.Config, "rotate-certificates", "rotateCertificates")
	if rotates, _ := strconv.ParseBool(stated); !rotates {
		return rotated, false
	}
	dir, at := kubelet.Stated(in.Config, "cert-dir", "")
	if at == nil {
		if dir = in.paths.KubeletCertDir; in.hasReadyCredentials() && !in.Config.Kubelet.Unmanaged {
			dir = in.Host.Join(dir, pki.ID(given))
		}
	}
	rotated.path = in.Host.Join(dir, kubeletPEM)
	var err error
	if rotated.pem, err = in.Host.Files.ReadFile(rotated.path); err == nil {
		rotated.pair, err = tls.X509KeyPair(rotated.pem, rotated.pem)
	}
	return rotated, err == nil && !time.Now().After(rotated.pair.Leaf.NotAfter)
}

// followRotation takes a new client, and gives it the certificate that kubelet would use.
func (in *inputs) followRotation(client *kubeapi.Client, err error) (*kubeapi.Client, error) {
	if err != nil {
		return nil, err
	}
	if rotated, found := in.successorOf(client.Certificate()); found {
		client.UseCertificate(rotated.pair)
	}
	return client, nil
}
