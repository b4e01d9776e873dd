package kubeapi

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/secret"
	"azure-node-agent/steps/internal/pki"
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
		reason := lookup.Err[strings.LastIndex(lookup.Err, ": ")+1:]
		return fault.New(fault.APIServerDNS, "cannot resolve the API server's name %s: %s", lookup.Name, strings.TrimSpace(reason)).
			Fix("check the name, the virtual network's DNS servers and, for a private cluster, the link to its private DNS zone")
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
		return fault.New(fault.APIServerTLS, "the certificate of the API server at %s is for other names: %w", server, mismatch).
			Fix("use one of those names, or add this one to the API server's certificate")
	}
	if unverified, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fault.New(fault.APIServerTLS, "the certificate of the API server at %s does not verify against the cluster's CA: %w", server, unverified.Err).
			Fix("check that the CA is this cluster's, and that no firewall on the way inspects TLS")
	}
	operation, _ := errors.AsType[*net.OpError](err)
	alert := operation != nil && operation.Op == "remote error"
	if alert && strings.Contains(operation.Err.Error(), "certificate") {
		return fault.New(fault.APIServerAuth, "the API server at %s rejects this node's certificate: %w", server, operation.Err).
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

// statusError is an answer other than success.
type statusError struct {
	Code       int    `json:"code"`
	Message    string `json:"message"`
	retryAfter time.Duration
}

func (e *statusError) Error() string {
	return fmt.Sprintf("%s (HTTP %d)", cmp.Or(e.Message, http.StatusText(e.Code)), e.Code)
}

func readStatus(response *http.Response) *statusError {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	status := parseStatus(response.StatusCode, body)
	status.Code, status.retryAfter = response.StatusCode, retryAfter(response)
	return status
}

// parseStatus quotes only a Status object: any other body may be a whole page.
func parseStatus(code int, body []byte) *statusError {
	status := &statusError{Code: code}
	if err := json.Unmarshal(body, status); err != nil {
		return &statusError{Code: code}
	}
	status.Message = strings.Join(strings.Fields(secret.Redact(status.Message)), " ")
	return status
}

func (c *Client) refusal(status *statusError) error {
	switch code := status.Code; {
	case code == http.StatusUnauthorized:
		return c.unauthorized(status)
	case code == http.StatusForbidden:
		return fault.New(fault.APIServerAuth, "the API server at %s denies the request: %w", c.server, status).
			Fix("grant that with RBAC, or give the node a certificate for system:node:NAME in the group system:nodes")
	case code == http.StatusTooManyRequests || code == http.StatusRequestTimeout || code >= http.StatusInternalServerError:
		return fault.New(fault.APIServerConnect, "the API server at %s cannot serve the request: %w", c.server, status).
			Fix("check the health and load of the control plane")
	}
	return fmt.Errorf("the API server at %s answers: %w", c.server, status)
}

func (c *Client) unauthorized(status *statusError) error {
	switch now := time.Now(); {
	case c.cert == nil:
		return fault.New(fault.APIServerAuth, "the API server at %s rejects this node's credentials: %w", c.server, status).
			Fix("check that they are for this cluster and have not expired")
	case now.Before(c.cert.NotBefore):
		return fmt.Errorf("%w: %w", &clockError{cert: c.cert, now: now}, status)
	case now.After(c.cert.NotAfter):
		return fault.New(fault.APIServerAuth, "the API server at %s rejects this node's expired certificate: %s: %w", c.server, pki.Window(c.cert, now), status).
			Fix(fixClock)
	}
	return fault.New(fault.APIServerAuth, "the API server at %s rejects the certificate of %q: %w", c.server, c.cert.Subject.CommonName, status).
		Fix("check that its issuer, %q, is in the API server's --client-ca-file, and that the API server's clock is right", c.cert.Issuer.CommonName)
}

func hasStatus(err error, code int) bool {
	status, ok := errors.AsType[*statusError](err)
	return ok && status.Code == code
}

// IsDown reports whether the connection was refused or broke, as it does while the server restarts.
func IsDown(err error) bool {
	_, answered := errors.AsType[*statusError](err)
	return fault.CodeOf(err) == fault.APIServerConnect && !answered && !errors.Is(err, errNoAnswer)
}

// IsNotFound reports whether the server answered 404.
func IsNotFound(err error) bool { return hasStatus(err, http.StatusNotFound) }

// IsForbidden reports whether the server knows the user, and denies the request.
func IsForbidden(err error) bool { return hasStatus(err, http.StatusForbidden) }

// IsUnauthorized reports whether the server rejects the credentials.
func IsUnauthorized(err error) bool { return hasStatus(err, http.StatusUnauthorized) }

// IsConflict reports whether the object exists already, or has changed.
func IsConflict(err error) bool { return hasStatus(err, http.StatusConflict) }
