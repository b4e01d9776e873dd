package standin

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// TokenPrefix starts every token, so that tests can search output for a leak.
const TokenPrefix = "standin-token."

// Identity is a managed identity. One without a ResourceID is system-assigned.
type Identity struct {
	ClientID   string
	ResourceID string
	// Entra, if set, signs the identity's tokens, which then name ObjectID and Tenant. No vault takes those.
	Entra            *Entra
	ObjectID, Tenant string
}

// SystemIdentity returns a made-up system-assigned identity.
func SystemIdentity() Identity { return Identity{ClientID: "44444444-4444-4444-4444-444444444444"} }

// UserIdentity returns a made-up user-assigned identity.
func UserIdentity(name, clientID string) Identity {
	return Identity{
		ClientID: clientID,
		ResourceID: "/subscriptions/22222222-2222-2222-2222-222222222222/resourceGroups/Example-RG" +
			"/providers/Microsoft.ManagedIdentity/userAssignedIdentities/" + name,
	}
}

// SetIdentities replaces the identities that are assigned to the VM.
func (m *IMDS) SetIdentities(identities ...Identity) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.identities = identities
}

// claims are a token's whole content, so a vault needs no link to the IMDS
// that issued it.
type claims struct {
	Audience string `json:"aud"`
	ClientID string `json:"appid"`
	Expires  int64  `json:"exp"`
}

func parseToken(token string) (claims, bool) {
	var parsed claims
	encoded, ok := strings.CutPrefix(token, TokenPrefix)
	data, err := base64.RawURLEncoding.DecodeString(encoded)
	ok = ok && err == nil && json.Unmarshal(data, &parsed) == nil
	return parsed, ok
}

func (m *IMDS) token(query url.Values) answer {
	refuse := func(description string) answer {
		return jsonAnswer(http.StatusBadRequest, imdsError{Error: "invalid_request", Description: description})
	}
	resource := query.Get("resource")
	if resource == "" {
		return refuse("Required query variable 'resource' is missing")
	}
	matches := m.matchIdentities(query.Get("client_id"), query.Get("msi_res_id"))
	if len(matches) == 0 {
		return refuse("Identity not found")
	}
	if len(matches) > 1 {
		return refuse("Multiple user assigned identities exist, " +
			"please specify the clientId / resourceId of the identity in the token request")
	}
	const lifetime = 86399
	now := time.Now().Unix()
	issued := claims{Audience: resource, ClientID: matches[0].ClientID, Expires: now + lifetime}
	token := TokenPrefix + base64.RawURLEncoding.EncodeToString(mustJSON(issued))
	if entra := matches[0].Entra; entra != nil {
		token = entra.sign(matches[0], resource, now, issued.Expires)
	}
	return jsonAnswer(http.StatusOK, object{
		"access_token": token,
		"client_id":    issued.ClientID,
		"expires_in":   strconv.Itoa(lifetime),
		"expires_on":   strconv.FormatInt(issued.Expires, 10),
		"not_before":   strconv.FormatInt(now, 10),
		"resource":     resource,
		"token_type":   "Bearer",
	})
}

// matchIdentities follows IMDS: a request that names none means the
// system-assigned identity or, failing that, the user-assigned ones.
func (m *IMDS) matchIdentities(clientID, resourceID string) []Identity {
	keep := func(wanted func(Identity) bool) []Identity {
		return slices.DeleteFunc(slices.Clone(m.identities), func(i Identity) bool { return !wanted(i) })
	}
	if clientID != "" {
		return keep(func(i Identity) bool { return strings.EqualFold(i.ClientID, clientID) })
	}
	matches := keep(func(i Identity) bool { return strings.EqualFold(i.ResourceID, resourceID) })
	if len(matches) > 0 || resourceID != "" {
		return matches
	}
	return m.identities
}
