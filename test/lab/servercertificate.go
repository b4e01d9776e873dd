package lab

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"time"
)

// ServerCertificate issues a certificate for loopback and these addresses that also works as a
// client's, as etcd and the API server need.
func (a Authority) ServerCertificate(t TB, subject pkix.Name, ips ...string) KeyPair {
	t.Helper()
	ca, err := tls.X509KeyPair([]byte(a.CA), []byte(a.CAKey))
	must(t, err, "read the CA")
	template := &x509.Certificate{
		Subject:     subject,
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		NotAfter:    time.Now().AddDate(1, 0, 0),
	}
	for _, ip := range ips {
		template.IPAddresses = append(template.IPAddresses, net.ParseIP(ip))
	}
	return issue(t, &ca, template)
}
