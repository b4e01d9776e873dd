package kubeapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/pki"
	"azure-node-agent/agent/secret"
)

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
