package keyvault

import (
	"encoding/json"
	"errors"
	"net/http"

	"azure-node-agent/metadata/internal/request"
)

// Error is a failure to read a secret. It holds no secret and no token.
type Error struct {
	// URL is the secret's, or empty if that was malformed.
	URL   string
	cause error
}

// Error returns the cause in one line.
func (e *Error) Error() string {
	if e.URL == "" {
		return e.cause.Error()
	}
	return "Key Vault secret " + e.URL + ": " + e.cause.Error()
}

func (e *Error) Unwrap() error { return e.cause }

// Remedy says what to grant or fix.
func (e *Error) Remedy() string {
	if known, ok := errors.AsType[*problem](e.cause); ok {
		return known.remedy
	}
	return "run the agent again, with a longer --timeout if it ran out of time"
}

// problem is a cause with its remedy.
type problem struct{ cause, remedy string }

func (p *problem) Error() string { return p.cause }

// vaultRefusal explains a vault's answer other than 200, and marks it if it is
// transient. identity names who asked.
func vaultRefusal(resp *http.Response, body []byte, identity string) error {
	var parsed struct {
		Error struct {
			Message string `json:"message"`
			Inner   struct {
				Code string `json:"code"`
			} `json:"innererror"`
		} `json:"error"`
	}
	_ = json.Unmarshal(body, &parsed) // Any other body explains nothing.
	code, reason := resp.StatusCode, parsed.Error.Inner.Code
	brief, full := request.Status(code, reason), request.Status(code, parsed.Error.Message)

	switch {
	case reason == "SecretDisabled":
		return &problem{"the secret is disabled (" + brief + ")", "enable the secret in the vault, or name a version that is enabled"}
	case reason == "ForbiddenByFirewall" || reason == "ForbiddenByConnection":
		return &problem{"the vault's firewall refuses this VM (" + brief + ")",
			"allow the VM's subnet or outbound address in the vault's network rules, or reach the vault through a private endpoint"}
	case code == http.StatusForbidden:
		return &problem{identity + " may not read it (" + brief + ")",
			"grant that identity the Key Vault Secrets User role on the secret or the vault, or the Get secret permission in an access policy; a new grant can take minutes to apply"}
	case code == http.StatusNotFound:
		return &problem{"the vault has no such secret or version (" + brief + ")", "correct the URL, or create the secret, or recover it if it was deleted"}
	case code == http.StatusUnauthorized:
		return &problem{"the vault rejects the token (" + full + ")", "use a vault in the same Microsoft Entra tenant and cloud as the VM's identity"}
	case code == http.StatusTooManyRequests:
		return request.Transient(&problem{"the vault is throttling (" + brief + ")",
			"raise --timeout, start fewer nodes at once, or spread them over more vaults"}, request.RetryAfter(resp.Header))
	case code == http.StatusRequestTimeout || code >= http.StatusInternalServerError:
		return request.Transient(&problem{"the vault is failing (" + full + ")",
			"check the vault's health in Azure, then run the agent again"}, request.RetryAfter(resp.Header))
	}
	return notAVault("unexpected answer (" + full + ")")
}

func notAVault(cause string) error {
	return &problem{cause, "check that the URL names a key vault of this cloud, and that no proxy answers in its place"}
}
