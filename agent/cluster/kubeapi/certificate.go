package kubeapi

import (
	"crypto/tls"
	"crypto/x509"
)

// Certificate is the user's, or nil if it has none.
func (c *Client) Certificate() *x509.Certificate { return c.cert }

// UseCertificate replaces the user's certificate. Call it before the first request.
func (c *Client) UseCertificate(pair tls.Certificate) {
	c.cert = pair.Leaf
	// A plain HTTP server is shown none.
	if config := c.transport.TLSClientConfig; config != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
}
