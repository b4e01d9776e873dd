package kubeapi

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/pki"
)

const fixClock = "check this machine's time synchronisation; if the clock is right, renew the certificate"

// Classify gives the failure of a request to server an exit code and a remedy. It returns nil, a
// cancellation and an error that has a code as they are.
func Classify(server string, err error) error {
	if fault.CodeOf(err) != fault.Unclassified || errors.Is(err, context.Canceled) {
		return err
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		// The resolver's text starts with a socket address that differs on each attempt.
		reason := strings.TrimSpace(lookup.Err[strings.LastIndex(lookup.Err, ": ")+1:])
		return fault.New(fault.APIServerDNS, "cannot resolve the API server's name %s: %s", lookup.Name, reason).
			Fix("check the name, the virtual network's DNS servers and, for a private cluster, " +
				"the link to its private DNS zone")
	}
	if classified := classifyTLS(server, err); classified != nil {
		return classified
	}
	return fault.New(fault.APIServerConnect, "cannot reach the API server at %s: %w", server, connectionCause(err)).
		Fix("check that it is running, and that routes, network security groups and firewalls let this node through")
}

func classifyTLS(server string, err error) error {
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return &clockError{server: server, cert: invalid.Cert, now: time.Now()}
	}
	if mismatch, ok := errors.AsType[x509.HostnameError](err); ok {
		return fault.New(fault.APIServerTLS,
			"the certificate of the API server at %s is for other names: %w", server, mismatch).
			Fix("use one of those names, or add this one to the API server's certificate")
	}
	if unverified, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fault.New(fault.APIServerTLS,
			"the certificate of the API server at %s does not verify against the cluster's CA: %w", server, unverified.Err).
			Fix("check that the CA is this cluster's, and that no firewall on the way inspects TLS")
	}
	// crypto/tls exports no type for the alerts of a TCP connection, so only their text tells them apart.
	operation, _ := errors.AsType[*net.OpError](err)
	alert := operation != nil && operation.Op == "remote error"
	if alert && strings.Contains(operation.Err.Error(), "certificate") {
		return fault.New(fault.APIServerAuth,
			"the API server at %s rejects this node's certificate: %w", server, operation.Err).
			Fix("give the node a client certificate from this cluster's CA")
	}
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	if alert || notTLS || errors.Is(err, http.ErrSchemeMismatch) {
		return fault.New(fault.APIServerTLS, "the TLS handshake with the API server at %s failed: %w", server, err).
			Fix("check that the URL has the API server's secure port")
	}
	return nil
}

var errNoAnswer = errors.New("no answer in time")

// connectionCause drops the socket addresses, so that one cause always reads the same.
func connectionCause(err error) error {
	if failed, ok := errors.AsType[net.Error](err); ok && failed.Timeout() {
		return errNoAnswer
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("it closed the connection")
	}
	if call, ok := errors.AsType[*os.SyscallError](err); ok {
		return call.Err
	}
	return err
}

// clockError is a certificate whose dates do not fit the clock: the server's, or else the client's.
type clockError struct {
	server string
	cert   *x509.Certificate
	now    time.Time
}

func (e *clockError) subject() string {
	if e.server == "" {
		return "the API server rejects this node's certificate, which is not valid yet"
	}
	return "the certificate of the API server at " + e.server + " does not fit the clock"
}

func (e *clockError) Error() string      { return e.subject() + ": " + pki.Window(e.cert, e.now) }
func (*clockError) ExitCode() fault.Code { return fault.Clock }
func (*clockError) Remedy() string       { return fixClock }
