package discovery

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"time"

	"azure-node-agent/agent/secret"
)

const nodeUserPrefix = "system:node:"

// Identity is what kubelet has on disk to reach its cluster with.
type Identity struct {
	// PEM is its client certificate and key. It is nil until the first TLS bootstrap has ended.
	PEM []byte
	// Kubeconfig is zero if there is none that can be read.
	Kubeconfig Kubeconfig
}

// ErrNoCertificate is Check's answer for a node that has never joined.
var ErrNoCertificate = errors.New("kubelet has no client certificate")

// Check says why the certificate cannot serve the node in any cluster, or returns nil.
func (i Identity) Check(nodeName string, now time.Time) error {
	if i.PEM == nil {
		return ErrNoCertificate
	}
	switch cert := i.certificate(); {
	case cert == nil:
		return errors.New("kubelet's client certificate or its key is damaged")
	case !i.IsFor(nodeName):
		return fmt.Errorf("kubelet's client certificate is for %q, not for node %s", cert.Subject.CommonName, nodeName)
	case now.After(cert.NotAfter):
		return fmt.Errorf("kubelet's client certificate expired on %s", cert.NotAfter.UTC().Format(time.RFC3339))
	}
	return nil
}

// IsFor reports whether the certificate, valid or not, names the node.
func (i Identity) IsFor(nodeName string) bool {
	cert := i.certificate()
	return cert != nil && cert.Subject.CommonName == nodeUserPrefix+nodeName
}

// Holds reports whether the PEM starts with this very certificate.
func (i Identity) Holds(chain []byte) bool {
	certs := certificates(string(chain))
	return len(certs) > 0 && certs[0].Equal(i.certificate())
}

// NodeName returns the node that the credentials' certificate is for, or "".
func (c Credentials) NodeName() string {
	if certs := certificates(string(c.Cert)); len(certs) > 0 {
		if name, isNode := strings.CutPrefix(certs[0].Subject.CommonName, nodeUserPrefix); isNode {
			return name
		}
	}
	return ""
}

// IsFrom reports whether the certificate belongs to the cluster. A cluster may sign its clients
// with an authority that it does not publish; then kubelet's kubeconfig tells who was asked.
func (i Identity) IsFrom(cluster Cluster) bool {
	cert, issuerKnown := i.certificate(), false
	if cert == nil {
		return false
	}
	for _, ca := range certificates(cluster.CA) {
		if bytes.Equal(ca.RawSubject, cert.RawIssuer) {
			if cert.CheckSignatureFrom(ca) == nil {
				return true
			}
			issuerKnown = true
		}
	}
	asked, err := i.Kubeconfig.Cluster()
	return !issuerKnown && err == nil && cluster.Matches(Pins(asked.CA))
}

// Credentials lets the agent ask the API server as the node.
func (i Identity) Credentials() Credentials {
	return Credentials{Cert: i.PEM, Key: secret.New(string(i.PEM))}
}

func (i Identity) certificate() *x509.Certificate {
	pair, err := tls.X509KeyPair(i.PEM, i.PEM)
	if err != nil {
		return nil
	}
	return pair.Leaf
}
