package keyvault

import (
	"encoding/json"
	"net/http"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/retry"
	"azure-node-agent/metadata/internal/request"
)

// problem is a cause with its remedy. Neither may hold a secret or a token.
func problem(cause, remedy string) error {
	return fault.New(fault.KeyVault, "%s", cause).Fix("%s", remedy)
}

// lasting is a problem that stops the retries.
func lasting(cause, remedy string) error { return retry.Stop(problem(cause, remedy)) }

// vaultRefusal explains a vault's answer other than 200, and stops the retries unless it passes.
// identity names who asked.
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
	case code == http.StatusTooManyRequests:
		return retry.After(retry.Asked(resp.Header), problem("the vault is throttling ("+brief+")",
			"raise keyVault.timeout, start fewer nodes at once, or spread them over more vaults"))
	case code == http.StatusRequestTimeout || code >= http.StatusInternalServerError:
		return retry.After(retry.Asked(resp.Header), problem("the vault is failing ("+full+")",
			"check the vault's health in Azure, then run the agent again"))
	case reason == "SecretDisabled":
		return lasting("the secret is disabled ("+brief+")",
			"enable the secret in the vault, or name a version that is enabled")
	case reason == "ForbiddenByFirewall" || reason == "ForbiddenByConnection":
		return lasting("the vault's firewall refuses this VM ("+brief+")",
			"allow the VM's subnet or outbound address in the vault's network rules, "+
				"or reach the vault through a private endpoint")
	case code == http.StatusForbidden:
		return lasting(identity+" may not read it ("+brief+")",
			"grant that identity the Key Vault Secrets User role on the secret or the vault, "+
				"or the Get secret permission in an access policy; a new grant can take minutes to apply")
	case code == http.StatusNotFound:
		return lasting("the vault has no such secret or version ("+brief+")",
			"correct the URL, or create the secret, or recover it if it was deleted")
	case code == http.StatusUnauthorized:
		return lasting("the vault rejects the token ("+full+")",
			"use a vault in the same Microsoft Entra tenant and cloud as the VM's identity")
	}
	return notAVault("unexpected answer (" + full + ")")
}

func notAVault(cause string) error {
	return lasting(cause, "check that the URL names a key vault of this cloud, and that no proxy answers in its place")
}
