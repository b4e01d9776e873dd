package facts

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"strconv"
	"time"

	"azure-node-agent/agent/cluster"
	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/pki"
	"azure-node-agent/steps/internal/discovery"
)

// RotatedCertificate is a client certificate that kubelet got for itself.
type RotatedCertificate struct {
	Path string
	// PEM holds the key too.
	PEM  []byte
	Pair tls.Certificate
}

// SuccessorOf returns what kubelet uses in place of a ready certificate that has expired, if it
// rotates and has a current one. Its kubeconfig goes on naming the expired one.
func (g Given) SuccessorOf(given *x509.Certificate) (rotated RotatedCertificate, found bool) {
	if !time.Now().After(given.NotAfter) {
		return rotated, false
	}
	return g.RotatedFrom(given)
}

// RotatedFrom returns the current certificate of a kubelet that rotates and started with the given one.
func (g Given) RotatedFrom(given *x509.Certificate) (rotated RotatedCertificate, found bool) {
	stated, _ := g.KubeletSetting("rotate-certificates", "rotateCertificates")
	if rotates, _ := strconv.ParseBool(stated); !rotates {
		return rotated, false
	}
	dir, at := g.KubeletSetting("cert-dir", "")
	if at == nil {
		if dir = g.Paths.KubeletCertDir; g.HasReadyCredentials() && !g.Config.Kubelet.Unmanaged {
			dir = g.Host.Join(dir, pki.ID(given))
		}
	}
	rotated.Path = g.Host.Join(dir, KubeletPEM)
	var err error
	if rotated.PEM, err = g.Host.Files.ReadFile(rotated.Path); err == nil {
		rotated.Pair, err = tls.X509KeyPair(rotated.PEM, rotated.PEM)
	}
	return rotated, err == nil && !time.Now().After(rotated.Pair.Leaf.NotAfter)
}

// KubeletPEM is the link that kubelet keeps to its newest client certificate and key.
const KubeletPEM = "kubelet-client-current.pem"

func (g Given) KubeletPEMPath() string {
	return g.Host.Join(g.Paths.KubeletCertDir, KubeletPEM)
}

// KubeletIdentity reads the disk on each call.
func (g Given) KubeletIdentity() (identity discovery.Identity, err error) {
	if identity.PEM, err = g.Host.ReadIfPresent(g.KubeletPEMPath()); err != nil {
		return identity, fault.New(fault.Disk, "cannot tell whether the node has joined: %w", err).Fix("run as root")
	}
	// One that cannot be used is replaced.
	content, _ := g.Host.Files.ReadFile(g.Paths.Kubeconfig)
	identity.Kubeconfig, _ = discovery.ParseKubeconfig(content, g.Host.Files.ReadFile)
	return identity, nil
}

// KubeletKubeconfig is the path of the one that kubelet uses.
func (g Given) KubeletKubeconfig() string {
	return cmp.Or(g.Config.Kubelet.Flags["--kubeconfig"], g.Paths.Kubeconfig)
}

// AccessOf reads a kubeconfig as kubelet would, with the successor of a certificate that has expired.
func (g Given) AccessOf(kubeconfig string) (cluster.Access, error) {
	access, err := cluster.ReadKubeconfig(g.Host, kubeconfig)
	if given, err := pki.ParseCertificates(access.User.ClientCertificateData); err == nil {
		if rotated, found := g.SuccessorOf(given[0]); found {
			access.User.ClientCertificateData, access.User.ClientKeyData = rotated.PEM, rotated.PEM
		}
	}
	return access, err
}

// ClientOf acts as a kubelet with this kubeconfig.
func (g Given) ClientOf(kubeconfig string) (*kubeapi.Client, error) {
	access, err := g.AccessOf(kubeconfig)
	if err != nil {
		return nil, err
	}
	return access.Client()
}
