// Package pki parses, checks, describes and issues certificates.
package pki

import (
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/client-go/util/keyutil"
)

const certificateBlock = "CERTIFICATE"

// ParseCertificates returns every certificate of a PEM bundle, and at least one. Other blocks
// are passed over.
func ParseCertificates(content []byte) ([]*x509.Certificate, error) {
	var certs []*x509.Certificate
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != certificateBlock {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("certificate %d is damaged: %w", len(certs)+1, err)
		}
		certs = append(certs, cert)
	}
	if len(certs) == 0 {
		return nil, errors.New("holds no certificate")
	}
	return certs, nil
}

// EncodeCertificates returns a PEM bundle. Unlike what it was parsed from, it cannot hold a key.
func EncodeCertificates(certs ...*x509.Certificate) []byte {
	var bundle []byte
	for _, cert := range certs {
		bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: certificateBlock, Bytes: cert.Raw})...)
	}
	return bundle
}

// ParseKey returns the first private key of PEM content. Its error never quotes the content.
func ParseKey(content []byte) (crypto.Signer, error) {
	key, _ := keyutil.ParsePrivateKeyPEM(content)
	if signer, ok := key.(crypto.Signer); ok {
		return signer, nil
	}
	if strings.Contains(string(content), "ENCRYPTED") {
		return nil, errors.New("is encrypted with a passphrase")
	}
	return nil, errors.New("holds no private key in PKCS#1, PKCS#8 or SEC 1 form")
}

// KeyMatches reports whether key is the certificate's.
func KeyMatches(cert *x509.Certificate, key crypto.Signer) bool {
	public, ok := key.Public().(interface{ Equal(crypto.PublicKey) bool })
	return ok && public.Equal(cert.PublicKey)
}

// ID is a few hex digits that tell one certificate from another.
func ID(cert *x509.Certificate) string {
	sum := sha256.Sum256(cert.Raw)
	return hex.EncodeToString(sum[:6])
}

// Describe gives the subject and SANs of each certificate in PEM content. It leaves out all that
// differs between two certificates issued alike, so a dry run shows what the run will.
func Describe(content []byte) string { return describe(content, false) }

// DescribeFully adds the issuer, expiry and ID, for a certificate that the agent only copies.
func DescribeFully(content []byte) string { return describe(content, true) }

func describe(content []byte, fully bool) string {
	certs, err := ParseCertificates(content)
	if err != nil {
		return "(not a certificate)\n"
	}
	var text strings.Builder
	for _, cert := range certs {
		fmt.Fprintf(&text, "subject: %s\n", printable(cert.Subject.String()))
		if names := subjectAltNames(cert); len(names) > 0 {
			fmt.Fprintf(&text, "  SANs: %s\n", printable(strings.Join(names, ", ")))
		}
		if fully {
			fmt.Fprintf(&text, "  issuer: %s\n  expires: %s\n  sha256: %s...\n",
				printable(cert.Issuer.String()), stamp(cert.NotAfter), ID(cert))
		}
	}
	return text.String()
}

func subjectAltNames(cert *x509.Certificate) []string {
	var names []string
	for _, name := range cert.DNSNames {
		names = append(names, "DNS:"+name)
	}
	for _, ip := range cert.IPAddresses {
		names = append(names, "IP:"+ip.String())
	}
	return names
}

func printable(text string) string {
	quoted := fmt.Sprintf("%q", text)
	return quoted[1 : len(quoted)-1]
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
