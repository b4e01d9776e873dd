package standin

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"net"
	"net/http"
	"strings"
	"sync"
)

// Entra signs managed identities' tokens, and serves each tenant's OpenID discovery documents. As in the real
// one, all tenants share the keys, so a signature says nothing of the tenant.
type Entra struct {
	key         *rsa.PrivateKey
	certificate tls.Certificate
	caPEM       []byte

	mu sync.Mutex
	// version2 maps the URIs of applications that ask for such tokens to their client IDs.
	version2 map[string]string
	issued   []string
}

// NewEntra makes a signing key, a CA and a certificate for hosts.
func NewEntra(hosts ...string) (*Entra, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	certificate, caPEM, err := newServerCertificate(hosts)
	return &Entra{key: key, certificate: certificate, caPEM: caPEM, version2: map[string]string{}}, err
}

// CAPEM returns the CA that clients must trust.
func (e *Entra) CAPEM() []byte { return e.caPEM }

// Listener adds TLS to inner: http.Serve(e.Listener(inner), e).
func (e *Entra) Listener(inner net.Listener) net.Listener {
	return tls.NewListener(inner,
		&tls.Config{Certificates: []tls.Certificate{e.certificate}, MinVersion: tls.VersionTLS12})
}

// RequestVersion2 is an application's requestedAccessTokenVersion: 2.
func (e *Entra) RequestVersion2(uri, clientID string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.version2[uri] = clientID
}

// Issued returns every token so far, oldest first.
func (e *Entra) Issued() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return append([]string(nil), e.issued...)
}

func issuerOf(tenant string, version2 bool) string {
	if version2 {
		return "https://login.microsoftonline.com/" + tenant + "/v2.0"
	}
	return "https://sts.windows.net/" + tenant + "/"
}

// ServeHTTP answers /TENANT[/v2.0]/.well-known/openid-configuration.
func (e *Entra) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	const keysPath = "/common/discovery/keys"
	w.Header().Set("Content-Type", "application/json")
	switch path, isDocument := strings.CutSuffix(r.URL.Path[1:], "/.well-known/openid-configuration"); {
	case isDocument:
		_, _ = w.Write(mustJSON(object{
			"issuer": issuerOf(strings.CutSuffix(path, "/v2.0")), "jwks_uri": "https://" + r.Host + keysPath,
			"id_token_signing_alg_values_supported": []string{"RS256"},
		}))
	case r.URL.Path == keysPath:
		modulus := base64.RawURLEncoding.EncodeToString(e.key.N.Bytes())
		_, _ = w.Write(
			mustJSON(object{"keys": []object{{"kty": "RSA", "use": "sig", "kid": "1", "n": modulus, "e": "AQAB"}}}))
	default:
		http.NotFound(w, r)
	}
}

func (e *Entra) sign(identity Identity, resource string, now, expires int64) string {
	e.mu.Lock()
	defer e.mu.Unlock()
	application, version2 := e.version2[resource]
	claims := object{
		"iss": issuerOf(identity.Tenant, version2), "tid": identity.Tenant, "oid": identity.ObjectID,
		"sub": identity.ObjectID, "iat": now, "nbf": now, "exp": expires,
	}
	if version2 {
		claims["ver"], claims["aud"], claims["azp"] = "2.0", application, identity.ClientID
	} else {
		claims["ver"], claims["aud"], claims["appid"] = "1.0", resource, identity.ClientID
	}
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode(mustJSON(object{"typ": "JWT", "alg": "RS256", "kid": "1"})) + "." + encode(mustJSON(claims))
	digest := sha256.Sum256([]byte(signed))
	signature, err := rsa.SignPKCS1v15(nil, e.key, crypto.SHA256, digest[:])
	if err != nil {
		panic(err)
	}
	e.issued = append(e.issued, signed+"."+encode(signature))
	return e.issued[len(e.issued)-1]
}
