package controlplane

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/pki"
	"azure-node-agent/steps/controlplane/etcd"
	"azure-node-agent/steps/facts"
)

// keyPair is a certificate and its key as PEM, known to match. A CA may come without its key.
type keyPair struct {
	cert, key []byte
	parsed    tls.Certificate
}

type controlPlaneKeys struct {
	ca, apiServer, admin, proxyCA, proxy     keyPair
	etcdCA, etcdServer, etcdClient, etcdPeer keyPair
	// member is this node's, if etcd is local.
	member etcd.Member
}

// pemSetting is a value and its place in the config.
type pemSetting struct {
	value config.Value
	field config.Field
}

// controlPlaneKeys reads all the keys at once, since each may take a call to Key Vault.
func (s *Steps) controlPlaneKeys(ctx context.Context) (*controlPlaneKeys, error) {
	return s.keys.Get(func() (_ *controlPlaneKeys, err error) {
		cfg, keys := s.Config.ControlPlane, &controlPlaneKeys{}
		own := func(value config.Value, field string) pemSetting {
			return pemSetting{value, strings.Split("controlPlane."+field, ".")}
		}
		var proxy config.Aggregation
		if cfg.Aggregation.Enabled {
			proxy = cfg.Aggregation
		}
		var peerCert, peerKey pemSetting
		if cfg.Etcd.IsLocal() {
			if keys.member, err = s.etcdMember(ctx); err != nil {
				return nil, err
			}
			listed, at := cfg.Etcd.Members[keys.member.Index], fmt.Sprint("etcd.members.", keys.member.Index)
			peerCert, peerKey = own(listed.PeerCert, at+".peerCert"), own(listed.PeerKey, at+".peerKey")
			if !listed.PeerCert.IsSet() {
				return nil, s.FieldError(peerCert.field, "is required, since this node is that member")
			}
		}
		sources := []struct {
			into      *keyPair
			cert, key pemSetting
		}{
			{&keys.ca, pemSetting{s.Config.Cluster.CA, facts.CAField}, own(cfg.CAKey, "caKey")},
			{&keys.apiServer, pemSetting{s.Config.Cluster.APIServerCert, config.Field{"cluster", "apiServerCert"}},
				own(cfg.APIServerKey, "apiServerKey")},
			{&keys.admin, own(cfg.Admin.Cert, "admin.cert"), own(cfg.Admin.Key, "admin.key")},
			{&keys.etcdServer, own(cfg.Etcd.ServerCert, "etcd.serverCert"), own(cfg.Etcd.ServerKey, "etcd.serverKey")},
			{&keys.etcdClient, own(cfg.Etcd.ClientCert, "etcd.clientCert"), own(cfg.Etcd.ClientKey, "etcd.clientKey")},
			{into: &keys.etcdCA, cert: own(cfg.Etcd.CA, "etcd.ca")},
			{into: &keys.proxyCA, cert: own(proxy.CA, "aggregation.ca")},
			{&keys.proxy, own(proxy.Cert, "aggregation.cert"), own(proxy.Key, "aggregation.key")},
			{&keys.etcdPeer, peerCert, peerKey},
		}
		failures := make([]error, len(sources))
		var reads sync.WaitGroup
		for i, from := range sources {
			reads.Go(func() { *from.into, failures[i] = s.readKeyPair(ctx, from.cert, from.key) })
		}
		reads.Wait()
		if !cfg.Etcd.CA.IsSet() {
			keys.etcdCA.cert = keys.ca.cert
		}
		keys.member.SharesClusterCA = keys.sharesClusterCA()
		return keys, cmp.Or(failures...)
	})
}

func (s *Steps) readKeyPair(ctx context.Context, cert, key pemSetting) (pair keyPair, err error) {
	if !cert.value.IsSet() {
		return pair, nil
	}
	chain, err := s.ReadCertificates(ctx, cert.value, cert.field)
	if err != nil {
		return pair, err
	}
	if pair.cert = pki.EncodeCertificates(chain...); !key.value.IsSet() {
		return pair, nil
	}
	if pair.key, err = s.PEM(ctx, key.value, key.field...); err != nil {
		return pair, err
	}
	signer, err := pki.ParseKey(pair.key)
	if err != nil {
		return pair, s.CertificateError(key.field, err)
	}
	// During a rotation, the CA that has this key may be anywhere in its bundle.
	first := slices.IndexFunc(chain, func(c *x509.Certificate) bool { return pki.KeyMatches(c, signer) })
	if first < 0 || first > 0 && !chain[0].IsCA {
		err = fmt.Errorf("is not the key of %s (%q)", cert.field, chain[0].Subject.String())
		return pair, s.CertificateError(key.field, err)
	}
	pair.parsed = tls.Certificate{Leaf: chain[first], PrivateKey: signer}
	for _, link := range chain[first:] {
		pair.parsed.Certificate = append(pair.parsed.Certificate, link.Raw)
	}
	if _, err := pki.CheckDates(chain[first], time.Now()); err != nil {
		return pair, s.CertificateError(cert.field, err)
	}
	return pair, nil
}
