package controlplane

import (
	"bytes"
	"context"
	"crypto/x509"
	"regexp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/pki"
	"azure-node-agent/agent/resource"
	"azure-node-agent/steps/controlplane/etcd"
	"azure-node-agent/steps/internal/command"
)

// sharesClusterCA reports whether etcd's CA also signs nodes' certificates, be it by default or by name.
func (k *controlPlaneKeys) sharesClusterCA() bool {
	clusters, _ := pki.ParseCertificates(k.ca.cert)
	etcds, _ := pki.ParseCertificates(k.etcdCA.cert)
	return slices.ContainsFunc(etcds, func(own *x509.Certificate) bool {
		return slices.ContainsFunc(clusters, func(other *x509.Certificate) bool {
			return bytes.Equal(own.RawSubjectPublicKeyInfo, other.RawSubjectPublicKeyInfo)
		})
	})
}

// addEtcdClients lists the server's certificate too, since etcd's JSON gateway is a client of its own server.
func (s *Steps) addEtcdClients(keys *controlPlaneKeys, plan *resource.Plan) error {
	client := keys.etcdClient.parsed.Leaf
	if slices.Contains(client.Subject.Organization, "system:nodes") {
		return s.FieldError(config.Field{"controlPlane", "etcd", "clientCert"},
			"is a node's certificate, which must not read etcd; issue another")
	}
	leaves := []*x509.Certificate{client, keys.etcdServer.parsed.Leaf, keys.etcdPeer.parsed.Leaf}
	file := s.certFile(etcd.ClientsFile, pki.EncodeCertificates(slices.CompactFunc(leaves, (*x509.Certificate).Equal)...))
	// It follows a rotation of those certificates, which is no change of config.
	file.Restarts, file.Generated = []string{etcdService}, true
	plan.Add(file)
	return nil
}

var etcdVersion = regexp.MustCompile(`etcd Version: (\S+)`)

// checkEtcdTakesPeerList comes before the restart: an older etcd would take the list for one name, and lose its peers.
func (s *Steps) checkEtcdTakesPeerList(ctx context.Context, binary string) error {
	if !s.Host.Live() {
		return nil
	}
	output, err := command.Run(ctx, time.Minute, []string{binary, "--version"})
	stated := etcdVersion.FindStringSubmatch(output)
	if err != nil {
		return fault.New(fault.EtcdStart, "%s --version %w", binary, err)
	} else if stated == nil {
		return fault.New(fault.EtcdStart, "%s --version names no version of etcd", binary).Fix("check controlPlane.etcd.path")
	}
	if found, err := version.ParseGeneric(stated[1]); err == nil && found.AtLeast(version.MustParseGeneric("3.5.15")) {
		return nil
	}
	return fault.New(fault.EtcdConfig, "etcd %s cannot tell its members from nodes, since the cluster's CA signs for both",
		stated[1]).Fix("use etcd 3.5.15 or later, or set controlPlane.etcd.ca to a CA of its own; " +
		"if all peer certificates have one common name, --peer-cert-allowed-cn in controlPlane.etcd.flags will do")
}
