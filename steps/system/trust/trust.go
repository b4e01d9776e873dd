// Package trust knows where systems keep the certificate authorities that they trust.
package trust

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/host/rootstore"
	"azure-node-agent/agent/pki"
	"azure-node-agent/agent/resource"
)

const (
	anchorPrefix = "azure-node-agent-"
	// debianList is the config of Debian's tool.
	debianList = "/etc/ca-certificates.conf"
)

// Store is a node's trust store.
type Store struct {
	// Anchors is the folder for more CAs.
	Anchors string
	// extension is what tool looks for among them.
	extension string
	// tool builds bundle from them. Windows has neither.
	bundle string
	tool   []string
	// afresh, if set, is the flag without which tool leaves the links to an anchor that is gone. It is slow.
	afresh string
	node   host.View
}

var (
	debian = Store{
		Anchors: "/usr/local/share/ca-certificates", extension: ".crt", bundle: "/etc/ssl/certs/ca-certificates.crt",
		tool: []string{"update-ca-certificates"}, afresh: "--fresh",
	}
	// Flatcar's tool shares only its name with Debian's. Given a flag of that one's, it does nothing and exits 0.
	flatcar = Store{
		Anchors: "/etc/ssl/certs", extension: ".pem", bundle: "/etc/ssl/certs/ca-certificates.crt",
		tool: []string{"update-ca-certificates"},
	}
	rhel = Store{
		Anchors: "/etc/pki/ca-trust/source/anchors", extension: ".crt",
		bundle: "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", tool: []string{"update-ca-trust", "extract"},
	}
)

// Find returns the node's store. Without one it returns Debian's, and the error of host.View.Find.
func Find(node host.View) (store Store, err error) {
	switch {
	case node.Paths.RootStore != "":
		store = Store{Anchors: node.Join(node.Paths.CertDir, "trusted-cas"), extension: ".crt"}
	// Another family's tool may be there as a shim, but its folder is not.
	case node.Exists(rhel.Anchors):
		store = rhel
	case node.Exists("/usr/sbin/update-ca-certificates") && !node.Exists(debian.Anchors) && !node.Exists(debianList):
		store = flatcar
	default:
		store = debian
		_, err = node.Find(debian.Anchors, debianList)
	}
	store.node = node
	return store, err
}

// Anchor returns a certificate's file. Each has its own, because Debian's tool links only a file's
// first certificate for OpenSSL. A diff shows its subject.
func (s Store) Anchor(authority *x509.Certificate) resource.File {
	sum := sha256.Sum256(authority.Raw)
	return resource.File{
		Path:    s.node.Join(s.Anchors, fmt.Sprintf("%s%x%s", anchorPrefix, sum[:8], s.extension)),
		Content: pki.EncodeCertificates(authority), Mode: 0o644,
		Show: func([]byte) string { return authority.Subject.String() + "\n" },
	}
}

// installed returns the authorities in the agent's files among the anchors.
func (s Store) installed() (authorities []*x509.Certificate) {
	names, _ := s.node.Files.ReadDir(s.Anchors)
	for _, name := range names {
		if strings.HasPrefix(name, anchorPrefix) {
			content, _ := s.node.Files.ReadFile(s.node.Join(s.Anchors, name))
			found, _ := pki.ParseCertificates(content)
			authorities = append(authorities, found...)
		}
	}
	return authorities
}

// IsStale reports whether the files of just these authorities are in place, and yet one is not trusted.
func (s Store) IsStale(authorities []*x509.Certificate) bool {
	installed := s.installed()
	isNew := func(c *x509.Certificate) bool { return !slices.ContainsFunc(installed, c.Equal) }
	if len(installed) != len(authorities) || slices.ContainsFunc(authorities, isNew) {
		return false
	}
	if s.tool != nil {
		return s.notInBundle(authorities) != nil
	}
	differs, err := s.node.RootsDiffer(authorities)
	return differs || err != nil
}

func (s Store) notInBundle(authorities []*x509.Certificate) *x509.Certificate {
	held := map[string]bool{}
	content, _ := s.node.Files.ReadFile(s.bundle)
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		held[string(block.Bytes)] = true
	}
	if i := slices.IndexFunc(authorities, func(c *x509.Certificate) bool { return !held[string(c.Raw)] }); i >= 0 {
		return authorities[i]
	}
	return nil
}

// Refresh makes the system trust the installed authorities, and none that the agent has removed.
func (s Store) Refresh() resource.Action {
	if s.tool != nil {
		return resource.Action{Name: s.tool[0], Run: s.rebuildBundle}
	}
	return resource.Action{Name: "update the machine's root certificates", Run: func(context.Context) error {
		if err := rootstore.Set(s.installed()); err != nil {
			return fault.New(fault.TrustedCAs, "%s: %w", s.node.Paths.RootStore, err).Fix("run as an administrator")
		}
		return nil
	}}
}

func (s Store) rebuildBundle(ctx context.Context) error {
	args := s.tool[1:]
	if s.afresh != "" && s.hasStaleLink() {
		args = []string{s.afresh}
	}
	if err := host.RunTool(ctx, s.tool[0], args...); err != nil {
		return fault.New(fault.TrustedCAs, "%w", err).Fix("check the image's ca-certificates package, and run again")
	}
	if lacking := s.notInBundle(s.installed()); lacking != nil {
		return fault.New(fault.TrustedCAs, "%s did not add %q to %s", s.tool[0], lacking.Subject, s.bundle).
			Fix("give only certificate authorities in trustedCAs")
	}
	return nil
}

// hasStaleLink reports whether a link beside the bundle leads to an anchor that is gone.
func (s Store) hasStaleLink() bool {
	dir := s.node.Dir(s.bundle)
	names, _ := s.node.Files.ReadDir(dir)
	return slices.ContainsFunc(names, func(name string) bool {
		if !strings.HasPrefix(name, anchorPrefix) {
			return false
		}
		_, err := s.node.Files.ReadFile(s.node.Join(dir, name))
		return err != nil
	})
}
