package discovery

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/client-go/rest"

	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/secret"
)

// AdmittedConfigMap, in kube-public, lists the Fingerprint of each tenant, audience and identity that the
// API server admits. The server never says why it rejects a token, so a node looks there. It grants nothing.
const AdmittedConfigMap = "azure-node-agent-admitted"

// Fingerprint lets anyone test an ID against the list, and nobody read one from it.
func Fingerprint(id string) string { return digest([]byte(strings.ToLower(id))) }

// Claims are what an Entra token says of itself. Only the API server verifies them.
type Claims struct {
	Issuer   string `json:"iss"`
	Tenant   string `json:"tid"`
	Audience string `json:"aud"`
	ObjectID string `json:"oid"`
	Expires  int64  `json:"exp"`
}

// ParseClaims quotes nothing of the token in its error.
func ParseClaims(token secret.Text) (*Claims, error) {
	var claims Claims
	if parts := strings.Split(token.Reveal(), "."); len(parts) == 3 {
		payload, err := base64.RawURLEncoding.DecodeString(parts[1])
		if err == nil && json.Unmarshal(payload, &claims) == nil && claims.ObjectID != "" {
			return &claims, nil
		}
	}
	return nil, errors.New("it is not an Entra token that names an identity")
}

// rejectedIdentity says which of the token's claims the cluster does not admit, if the cluster publishes that.
func (s *Session) rejectedIdentity(ctx context.Context) error {
	const (
		rejects = "the API server at %s rejects the managed identity's token"
		command = "`agent manifests --authentication`"
	)
	claims, admitted := s.credentials.Claims, s.admitted(ctx)
	for _, claim := range []struct{ key, name, value, remedy string }{
		{"tenants", "tenant", claims.Tenant, "use an identity of the tenant that was given to " + command},
		{"audiences", "audience", claims.Audience, "set discovery.managedIdentity.audience to the cluster's; " +
			"for a client ID that is its application's, add --application-id to " + command},
		{"identities", "identity", claims.ObjectID, "set discovery.managedIdentity.identity to the pool's, " +
			"or add this --object-id to `agent manifests` and to " + command},
	} {
		list := strings.Fields(admitted[claim.key])
		if len(list) > 0 && !slices.Contains(list, Fingerprint(claim.value)) {
			return fault.New(fault.APIServerAuth, rejects+": the cluster does not admit the %s %q",
				s.cluster.Server, claim.name, claim.value).Fix("%s", claim.remedy)
		}
	}
	cause := fmt.Sprintf(" for tenant %q, audience %q and identity %q", claims.Tenant, claims.Audience, claims.ObjectID)
	if len(admitted) > 0 {
		cause = ", though the cluster lists its tenant, audience and identity"
	}
	// An API server that has just started has yet to fetch Entra's keys.
	return kubeapi.Transient(fault.New(fault.APIServerAuth, rejects+"%s", s.cluster.Server, cause).
		Fix("check that its --authentication-config has what %s prints, and that it can reach the issuer %q",
			command, claims.Issuer))
}

// admitted asks anonymously, and is empty if that fails.
func (s *Session) admitted(ctx context.Context) map[string]string {
	var list configMap
	trust := rest.TLSClientConfig{CAData: []byte(s.cluster.CA)}
	if client, err := kubeapi.New(&rest.Config{Host: s.cluster.Server, TLSClientConfig: trust}); err == nil {
		defer client.Close()
		_ = client.Get(ctx, "/api/v1/namespaces/kube-public/configmaps/"+AdmittedConfigMap, &list)
	}
	return list.Data
}
