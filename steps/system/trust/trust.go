// Package trust knows where systems keep the certificate authorities that they trust.
package trust

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/pki"
)

const anchorPrefix = "azure-node-agent-"

// Store is one family's trust store.
type Store struct {
	// Anchors is the folder for more CAs, from which Tool builds Bundle.
	Anchors, Bundle, Tool string
	// addArgs will do while no CA goes.
	addArgs, removeArgs []string
}

// Find returns the node's store. Without one it returns Debian's, and the error of host.View.Find.
func Find(node host.View) (Store, error) {
	stores := []Store{
		{
			Anchors: "/usr/local/share/ca-certificates", Bundle: "/etc/ssl/certs/ca-certificates.crt",
			Tool: "update-ca-certificates", removeArgs: []string{"--fresh"},
		},
		{
			Anchors: "/etc/pki/ca-trust/source/anchors", Bundle: "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
			Tool: "update-ca-trust", addArgs: []string{"extract"}, removeArgs: []string{"extract"},
		},
	}
	// The other family's tool may be there as a shim, but its folder is not.
	for _, store := range slices.Backward(stores) {
		if node.Exists(store.Anchors) {
			return store, nil
		}
	}
	_, err := node.Find("/usr/sbin/" + stores[0].Tool)
	return stores[0], err
}

// Args returns the tool's arguments.
func (s Store) Args(removes bool) []string {
	if removes {
		return s.removeArgs
	}
	return s.addArgs
}

// Installed returns the names of the agent's files among the anchors.
func (s Store) Installed(files host.FileReader) []string {
	names, _ := files.ReadDir(s.Anchors)
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, anchorPrefix) })
}

// Lacking returns the first of the certificates that the bundle does not hold, or nil.
func (s Store) Lacking(files host.FileReader, certificates []*x509.Certificate) *x509.Certificate {
	held := map[string]bool{}
	content, _ := files.ReadFile(s.Bundle)
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		held[string(block.Bytes)] = true
	}
	for _, certificate := range certificates {
		if !held[string(certificate.Raw)] {
			return certificate
		}
	}
	return nil
}

// Anchor returns the name and content of a certificate's file. Each has its own, because
// Debian's tool links only a file's first certificate for OpenSSL.
func Anchor(certificate *x509.Certificate) (name string, content []byte) {
	sum := sha256.Sum256(certificate.Raw)
	return fmt.Sprintf("%s%x.crt", anchorPrefix, sum[:8]), pki.EncodeCertificates(certificate)
}
