package config

import (
	"crypto"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"fmt"
	"slices"

	"golang.org/x/crypto/pkcs12"

	"azure-node-agent/agent/plaintext"
)

// PKCS12 returns the archive that data is or, as Key Vault gives it, has in base64. Otherwise it returns nil.
// It looks only at the envelope.
func PKCS12(data []byte) []byte {
	text, _ := plaintext.Decode(data)
	decoded, _ := plaintext.DecodeBase64(text)
	for _, archive := range [][]byte{data, decoded} {
		var envelope struct {
			Version int
			Content asn1.RawValue
		}
		if _, err := asn1.Unmarshal(archive, &envelope); err == nil && envelope.Version == 3 {
			return archive
		}
	}
	return nil
}

// unpackPKCS12 returns the certificates, with the key's own first, and then the key.
func unpackPKCS12(archive []byte) ([]*pem.Block, error) {
	blocks, err := pkcs12.ToPEM(archive, "")
	if err != nil {
		return nil, fmt.Errorf("cannot unpack this PKCS#12 (%w); give PEM, which for a Key Vault certificate "+
			"means the content type application/x-pem-file", err)
	}
	var certificates, keys []*pem.Block
	var public crypto.PublicKey
	for _, block := range blocks {
		block.Headers = nil
		if !isPrivateKey(block) {
			certificates = append(certificates, block)
			continue
		}
		// ToPEM labels both kinds as PKCS#8, which neither is.
		if key, err := x509.ParsePKCS1PrivateKey(block.Bytes); err == nil {
			block.Type, public = "RSA PRIVATE KEY", key.Public()
		} else if key, err := x509.ParseECPrivateKey(block.Bytes); err == nil {
			block.Type, public = "EC PRIVATE KEY", key.Public()
		}
		keys = append(keys, block)
	}
	leaf := slices.IndexFunc(certificates, func(block *pem.Block) bool {
		certificate, err := x509.ParseCertificate(block.Bytes)
		own, ok := public.(interface{ Equal(crypto.PublicKey) bool })
		return err == nil && ok && own.Equal(certificate.PublicKey)
	})
	if leaf > 0 {
		certificates = slices.Concat(certificates[leaf:leaf+1], certificates[:leaf], certificates[leaf+1:])
	}
	return append(certificates, keys...), nil
}
