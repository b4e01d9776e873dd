package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"k8s.io/client-go/util/keyutil"
)

const (
	// Nothing renews the certificate of a node that neither reboots nor runs the agent again.
	servingLifetime = 10 * 365 * 24 * time.Hour
	renewBefore     = 90 * 24 * time.Hour
)

// Pair is a certificate and its private key, as PEM.
type Pair struct {
	Cert, Key []byte
}

// Server is who a serving certificate is for.
type Server struct {
	Name string
	IPs  []netip.Addr
	// MachineID keeps VMs that were made from one disk from sharing a key.
	MachineID string
}

func (s Server) template() *x509.Certificate {
	cert := &x509.Certificate{
		Subject:               pkix.Name{CommonName: s.Name, SerialNumber: s.MachineID},
		DNSNames:              []string{s.Name},
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	for _, ip := range s.IPs {
		if !ip.IsUnspecified() {
			cert.IPAddresses = append(cert.IPAddresses, ip.AsSlice())
		}
	}
	return cert
}

// Issue makes a self-signed certificate, backdated by clockSkew, with a new ECDSA P-256 key.
func (s Server) Issue(now time.Time) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	template := s.template()
	template.NotBefore, template.NotAfter = now.Add(-clockSkew), now.Add(servingLifetime)
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return Pair{}, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	return Pair{Cert: pem.EncodeToMemory(&pem.Block{Type: certificateBlock, Bytes: der}), Key: keyPEM}, err
}

// Check returns why the server cannot go on using the pair, or nil.
func (s Server) Check(pair Pair, now time.Time) error {
	certs, err := ParseCertificates(pair.Cert)
	if err != nil {
		return errors.New("the old one is damaged")
	}
	cert, want := certs[0], s.template()
	sortedNames := func(cert *x509.Certificate) []string { return slices.Sorted(slices.Values(subjectAltNames(cert))) }
	switch key, err := ParseKey(pair.Key); {
	case err != nil || !KeyMatches(cert, key):
		return errors.New("the old one has lost its key")
	case !slices.Equal(sortedNames(cert), sortedNames(want)):
		return errors.New("the old one is for another name or address")
	case s.MachineID != "" && cert.Subject.SerialNumber != s.MachineID:
		return errors.New("the old one is not this VM's")
	case now.Add(clockSkew).Before(cert.NotBefore):
		return fmt.Errorf("the old one is not valid until %s", stamp(cert.NotBefore))
	case now.Add(renewBefore).After(cert.NotAfter):
		return fmt.Errorf("the old one is valid only until %s", stamp(cert.NotAfter))
	}
	return nil
}
