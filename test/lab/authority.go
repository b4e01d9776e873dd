package lab

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"time"
)

// KeyPair is a certificate and its private key, as PEM.
type KeyPair struct{ Cert, Key string }

// Authority is a cluster's CA, as PEM. It needs neither root nor Linux.
type Authority struct{ CA, CAKey string }

// NewAuthority makes a CA.
func NewAuthority(t TB) Authority {
	t.Helper()
	pair := issue(t, nil, &x509.Certificate{
		Subject: pkix.Name{CommonName: "kubernetes"},
		IsCA:    true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		NotAfter: time.Now().AddDate(10, 0, 0),
	})
	return Authority{CA: pair.Cert, CAKey: pair.Key}
}

// NodeCertificate issues the client certificate of the node with this name.
func (a Authority) NodeCertificate(t TB, name string) KeyPair {
	t.Helper()
	return a.ClientCertificate(t, "system:node:"+name, "system:nodes")
}

// ClientCertificate issues a certificate for any user, valid for a year.
func (a Authority) ClientCertificate(t TB, user string, groups ...string) KeyPair {
	t.Helper()
	ca, err := tls.X509KeyPair([]byte(a.CA), []byte(a.CAKey))
	must(t, err, "read the CA")
	return issue(t, &ca, &x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: groups},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		NotAfter:    time.Now().AddDate(1, 0, 0),
	})
}

// issue signs template with ca or, if that is nil, with its own new key.
func issue(t TB, ca *tls.Certificate, template *x509.Certificate) KeyPair {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err, "make a key")
	if ca == nil {
		ca = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore = time.Now().Add(-time.Hour)
	cert, err := x509.CreateCertificate(rand.Reader, template, ca.Leaf, key.Public(), ca.PrivateKey)
	must(t, err, "sign a certificate")
	der, err := x509.MarshalECPrivateKey(key)
	must(t, err, "encode a key")
	return KeyPair{
		Cert: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})),
		Key:  string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})),
	}
}

// SignAgain issues the same certificate for the year up to end, and returns it as PEM.
func (a Authority) SignAgain(t TB, certAndKey string, end time.Time) string {
	t.Helper()
	ca, err := tls.X509KeyPair([]byte(a.CA), []byte(a.CAKey))
	must(t, err, "read the CA")
	pair, err := tls.X509KeyPair([]byte(certAndKey), []byte(certAndKey))
	must(t, err, "read the certificate")
	pair.Leaf.NotBefore, pair.Leaf.NotAfter = end.AddDate(-1, 0, 0), end
	cert, err := x509.CreateCertificate(rand.Reader, pair.Leaf, ca.Leaf, pair.Leaf.PublicKey, ca.PrivateKey)
	must(t, err, "sign the certificate")
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}))
}
