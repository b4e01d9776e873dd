package pki

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"azure-node-agent/agent/fault"
)

// clockSkew is how far ahead of the clock a certificate may start and only be warned about. A new VM's
// clock is often behind that of the machine that has just issued its certificates.
const clockSkew = 10 * time.Minute

// Window sets a certificate's dates beside the clock.
func Window(cert *x509.Certificate, now time.Time) string {
	return fmt.Sprintf("it is valid from %s to %s, and this machine's clock says %s",
		stamp(cert.NotBefore), stamp(cert.NotAfter), stamp(now))
}

// CheckDates returns an error for a certificate that has expired or starts more than clockSkew from
// now, and a warning for one that starts sooner.
func CheckDates(cert *x509.Certificate, now time.Time) (warning string, err error) {
	subject := cert.Subject.String()
	switch {
	case now.After(cert.NotAfter):
		return "", fault.New(fault.Certificate, "%q has expired: %s", subject, Window(cert, now))
	case now.Add(clockSkew).Before(cert.NotBefore):
		return "", fault.New(fault.Clock, "%q is not valid yet: %s", subject, Window(cert, now))
	case now.Before(cert.NotBefore):
		return fmt.Sprintf("%q is not valid yet: %s", subject, Window(cert, now)), nil
	}
	return "", nil
}

// CheckBundle is CheckDates for a set of authorities. One good certificate is enough, since a
// bundle holds the old and the new during a rotation.
func CheckBundle(authorities []*x509.Certificate, now time.Time) (warning string, err error) {
	if slices.ContainsFunc(authorities, func(cert *x509.Certificate) bool {
		return !now.Before(cert.NotBefore) && !now.After(cert.NotAfter)
	}) {
		return "", nil
	}
	return CheckDates(LastToExpire(authorities), now)
}

// LastToExpire picks from one certificate or more.
func LastToExpire(certs []*x509.Certificate) *x509.Certificate {
	return slices.MaxFunc(certs, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
}

// CheckChain checks the dates of chain[0], and that it leads through the rest of chain to one of
// the authorities and may be put to this use.
func CheckChain(
	chain, authorities []*x509.Certificate, usage x509.ExtKeyUsage, now time.Time,
) (warning string, err error) {
	leaf := chain[0]
	if warning, err = CheckDates(leaf, now); err != nil {
		return "", err
	}
	options := x509.VerifyOptions{
		Roots: pool(authorities), Intermediates: pool(chain[1:]), KeyUsages: []x509.ExtKeyUsage{usage}, CurrentTime: now,
	}
	for _, cert := range slices.Concat(chain, authorities) {
		if cert.NotBefore.After(options.CurrentTime) && !cert.NotBefore.After(now.Add(clockSkew)) {
			options.CurrentTime = cert.NotBefore
		}
	}
	if _, err = leaf.Verify(options); err == nil {
		return warning, nil
	}
	subject := leaf.Subject.String()
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err)
	switch {
	case isInvalid && invalid.Reason == x509.IncompatibleUsage:
		return "", fault.New(fault.Certificate, "%q is not for %s: its extended key usage lacks that",
			subject, usageName(usage))
	case isInvalid && invalid.Reason == x509.Expired:
		if _, err := CheckDates(invalid.Cert, now); err != nil {
			return "", fmt.Errorf("its issuer %w", err)
		}
	}
	return "", fault.New(fault.Certificate, "%q, issued by %q, does not verify against the cluster's CA %q: %w",
		subject, leaf.Issuer.String(), authorities[0].Subject.String(), err)
}

func usageName(usage x509.ExtKeyUsage) string {
	if usage == x509.ExtKeyUsageClientAuth {
		return "client authentication"
	}
	return "server authentication"
}

func pool(certs []*x509.Certificate) *x509.CertPool {
	all := x509.NewCertPool()
	for _, cert := range certs {
		all.AddCert(cert)
	}
	return all
}
