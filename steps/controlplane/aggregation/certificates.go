// Package aggregation makes and shares the certificates with which API servers call aggregated APIs.
package aggregation

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"math/big"
	"time"

	"k8s.io/client-go/util/keyutil"

	"azure-node-agent/agent/pki"
)

// Set is the proxy's CA certificate, client certificate and key, as PEM.
type Set struct{ CA, Cert, Key []byte }

// Equal reports whether both hold the same text.
func (s Set) Equal(other Set) bool {
	return bytes.Equal(s.CA, other.CA) && bytes.Equal(s.Cert, other.Cert) && bytes.Equal(s.Key, other.Key)
}

// Check says why an API server could not use the set at that time.
func (s Set) Check(at time.Time) error {
	pair, err := tls.X509KeyPair(s.Cert, s.Key)
	if err != nil {
		return err
	}
	options := x509.VerifyOptions{
		Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(),
		KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}, CurrentTime: at,
	}
	// A set that another member has just made, by a clock that is ahead, must not be replaced.
	if at.Before(pair.Leaf.NotBefore) {
		options.CurrentTime = pair.Leaf.NotBefore
	}
	if !options.Roots.AppendCertsFromPEM(s.CA) {
		return errors.New("there is no CA certificate")
	}
	options.Intermediates.AppendCertsFromPEM(s.Cert)
	_, err = pair.Leaf.Verify(options)
	return err
}

// Derive makes the set from the cluster's CA, so that every member gets the same bytes without
// asking another. The set is valid for as long as that CA, and does not reveal its key.
func Derive(cluster *x509.Certificate, clusterKey crypto.PrivateKey) (Set, error) {
	seed, err := x509.MarshalPKCS8PrivateKey(clusterKey)
	if err != nil {
		return Set{}, err
	}
	caKey, caErr := deriveKey(seed, "proxy CA")
	key, err := deriveKey(seed, "proxy client")
	if err = errors.Join(caErr, err); err != nil {
		return Set{}, err
	}
	caPublic, err := caKey.PublicKey.Bytes()
	if err != nil {
		return Set{}, err
	}
	// Stated, because the default differs between Go releases.
	keyID := sha256.Sum256(caPublic)
	ca := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "proxyClientCA"}, SubjectKeyId: keyID[:20],
		NotBefore: cluster.NotBefore, NotAfter: cluster.NotAfter,
		KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true,
	}
	client := &x509.Certificate{
		SerialNumber: big.NewInt(2), Subject: pkix.Name{CommonName: "aggregator"}, AuthorityKeyId: ca.SubjectKeyId,
		NotBefore: cluster.NotBefore, NotAfter: cluster.NotAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	// With no source of randomness, ECDSA signs as RFC 6979 says: the same each time.
	ca.Raw, caErr = x509.CreateCertificate(nil, ca, ca, caKey.Public(), caKey)
	client.Raw, err = x509.CreateCertificate(nil, client, ca, key.Public(), caKey)
	keyPEM, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	return Set{pki.EncodeCertificates(ca), pki.EncodeCertificates(client), keyPEM}, errors.Join(caErr, err, keyErr)
}

func deriveKey(seed []byte, purpose string) (*ecdsa.PrivateKey, error) {
	// About one value in 2^32 is too large to be a key.
	for attempt := 0; ; attempt++ {
		raw, err := hkdf.Key(sha256.New, seed, nil, fmt.Sprintf("azure-node-agent %s %d", purpose, attempt), 32)
		if err != nil {
			return nil, err
		}
		if key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), raw); err == nil || attempt == 3 {
			return key, err
		}
	}
}
