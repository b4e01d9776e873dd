package metadata

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/retry"
	"azure-node-agent/agent/secret"
	"azure-node-agent/metadata/internal/request"
)

// Token fetches an Entra token for the audience. The identity is a client ID, a resource ID,
// or "" for the VM's default.
func (c *Client) Token(ctx context.Context, audience, identity string) (secret.Text, error) {
	ctx, cancel := context.WithTimeout(ctx, c.options.Timeout)
	defer cancel()
	query := url.Values{"api-version": {"2018-02-01"}, "resource": {audience}}
	if strings.HasPrefix(identity, "/") {
		query.Set("msi_res_id", identity)
	} else if identity != "" {
		query.Set("client_id", identity)
	}
	// IMDS wants at least a second after a 5xx, and jitter can halve a pause.
	schedule := retry.Schedule{First: 2 * time.Second, Longest: 8 * time.Second, OnRetry: c.options.OnRetry}
	token, err := request.Retry(ctx, schedule, func(ctx context.Context) (secret.Text, error) {
		body, err := c.get(ctx, "/metadata/identity/oauth2/token?"+query.Encode())
		var answer struct {
			Token string `json:"access_token"`
		}
		if err == nil && (json.Unmarshal(body, &answer) != nil || answer.Token == "") {
			err = errors.New("its answer holds no token")
		}
		return secret.New(answer.Token), err
	})
	if err == nil {
		return token, nil
	}
	remedy := "check that the VM reaches IMDS at that address and has a managed identity"
	if refusal, _ := errors.AsType[request.Refusal](err); refusal.Code == http.StatusBadRequest {
		remedy = "assign the identity to the VM or its scale set, name it in discovery.managedIdentity.identity, " +
			"and check that the audience is an application of its tenant"
	}
	return token, fault.New(fault.IMDS, "IMDS at %s gives no token for %s: %w", c.options.Endpoint, audience, err).
		Fix("%s", remedy)
}

// Issuers returns the issuer of a tenant's version 1 tokens, and that of its version 2 tokens.
// Both are empty on Azure Stack Hub, which has no managed identities.
func (c Cloud) Issuers(tenant string) (v1, v2 string) {
	hosts, known := map[string][2]string{
		PublicCloud:       {"sts.windows.net", "login.microsoftonline.com"},
		usGovernmentCloud: {"sts.windows.net", "login.microsoftonline.us"},
		chinaCloud:        {"sts.chinacloudapi.cn", "login.partner.microsoftonline.cn"},
	}[c.Name]
	if !known {
		return "", ""
	}
	return "https://" + hosts[0] + "/" + tenant + "/", "https://" + hosts[1] + "/" + tenant + "/v2.0"
}
