package kubeapi

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/pki"
	"azure-node-agent/agent/secret"
)

// refusal is an answer other than success.
type refusal struct{ *apierrors.StatusError }

// Error quotes only a Status object: any other body may be a whole page.
func (r refusal) Error() string {
	code, message := int(r.ErrStatus.Code), ""
	if !apierrors.IsUnexpectedServerError(r.StatusError) {
		message = strings.Join(strings.Fields(secret.Redact(r.ErrStatus.Message)), " ")
	}
	return fmt.Sprintf("%s (HTTP %d)", cmp.Or(message, http.StatusText(code)), code)
}

// explain gives an error of client-go an exit code and a remedy.
func (c *Client) explain(err error) error {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered {
		return Classify(c.Server(), err)
	}
	switch code, refused := status.ErrStatus.Code, (refusal{status}); {
	case code == http.StatusUnauthorized:
		return c.unauthorized(refused)
	case code == http.StatusForbidden:
		return fault.New(fault.APIServerAuth, "the API server at %s denies the request: %w", c.server, refused).
			Fix("grant that with RBAC, or give the node a certificate for system:node:NAME in the group system:nodes")
	case code == http.StatusTooManyRequests || code == http.StatusRequestTimeout || code >= http.StatusInternalServerError:
		return fault.New(fault.APIServerConnect, "the API server at %s cannot serve the request: %w", c.server, refused).
			Fix("check the health and load of the control plane")
	default:
		return fmt.Errorf("the API server at %s answers: %w", c.server, refused)
	}
}

func (c *Client) unauthorized(refused refusal) error {
	rejects := func(what string) *fault.Error {
		return fault.New(fault.APIServerAuth, "the API server at %s rejects %s: %w", c.server, what, refused)
	}
	switch now := time.Now(); {
	case c.cert == nil:
		return rejects("this node's credentials").Fix("check that they are for this cluster and have not expired")
	case now.Before(c.cert.NotBefore):
		return fmt.Errorf("%w: %w", &clockError{cert: c.cert, now: now}, refused)
	case now.After(c.cert.NotAfter):
		return rejects("this node's expired certificate: " + pki.Window(c.cert, now)).Fix(fixClock)
	}
	return rejects(fmt.Sprintf("the certificate of %q", c.cert.Subject.CommonName)).
		Fix("check that its issuer, %q, is in the API server's --client-ca-file, and that the API server's clock is right",
			c.cert.Issuer.CommonName)
}

// IsDown reports whether the connection was refused or broke, as it does while the server restarts.
func IsDown(err error) bool {
	_, answered := errors.AsType[refusal](err)
	return fault.CodeOf(err) == fault.APIServerConnect && !answered && !errors.Is(err, errNoAnswer)
}

// IsNotFound reports whether the server answered 404.
func IsNotFound(err error) bool { return apierrors.IsNotFound(err) }

// IsForbidden reports whether the server knows the user, and denies the request.
func IsForbidden(err error) bool { return apierrors.IsForbidden(err) }

// IsUnauthorized reports whether the server rejects the credentials.
func IsUnauthorized(err error) bool { return apierrors.IsUnauthorized(err) }
