// Package discovery finds a cluster as kubeadm join does, and judges whether a node has joined it.
package discovery

import (
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	certutil "k8s.io/client-go/util/cert"

	"azure-node-agent/agent/pki"
)

// Cluster is an API server and the authorities that vouch for it.
type Cluster struct {
	Server string `json:"server"`
	// CA is a PEM bundle.
	CA string `json:"ca"`
}

// Named is a cluster that the config states.
func Named(server, ca string) Cluster { return Cluster{Server: server, CA: mergeBundles(ca)} }

// certificates is empty for a bundle that cannot be read.
func certificates(bundle string) []*x509.Certificate {
	certs, _ := certutil.ParseCertsPEM([]byte(bundle))
	return certs
}

// mergeBundles returns each certificate once, and nothing else that the text held.
func mergeBundles(bundles ...string) string {
	var blocks []string
	for _, cert := range certificates(strings.Join(bundles, "\n")) {
		if block := string(pki.EncodeCertificates(cert)); !slices.Contains(blocks, block) {
			blocks = append(blocks, block)
		}
	}
	return strings.Join(blocks, "")
}

// Pins returns the hash of each certificate's public key, as kubeadm prints it.
func Pins(bundle string) []string {
	var pins []string
	for _, cert := range certificates(bundle) {
		pins = append(pins, digest(cert.RawSubjectPublicKeyInfo))
	}
	return pins
}

// Matches reports whether one of the cluster's authorities has one of the pins.
func (c Cluster) Matches(pins []string) bool {
	own := Pins(c.CA)
	return slices.ContainsFunc(pins, func(pin string) bool { return slices.Contains(own, strings.ToLower(pin)) })
}

func digest(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }
