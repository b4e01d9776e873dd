package standin

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	vaultQueue     = "vault"
	vaultAuthority = "https://login.example/11111111-1111-1111-1111-111111111111"
)

// KeyVault is one vault's secrets API. It accepts the tokens of any IMDS
// stand-in.
type KeyVault struct {
	script
	certificate tls.Certificate
	caPEM       []byte

	resource string
	secrets  map[string]*secret
	readers  []string
	firewall bool

	limit       int
	window      time.Duration
	windowEnds  time.Time
	windowReads int
}

type secret struct {
	// values holds every version, oldest first.
	values              []string
	disabled, forbidden bool
}

// NewKeyVault makes an empty public-cloud vault that every identity may read,
// with a new CA and a certificate for hosts, which are names or IP addresses.
func NewKeyVault(hosts ...string) (*KeyVault, error) {
	certificate, caPEM, err := newServerCertificate(hosts)
	if err != nil {
		return nil, err
	}
	return &KeyVault{certificate: certificate, caPEM: caPEM, resource: "https://vault.azure.net",
		secrets: map[string]*secret{}}, nil
}

// CAPEM returns the CA that clients must trust.
func (v *KeyVault) CAPEM() []byte { return v.caPEM }

// TLSConfig returns the server's side of TLS.
func (v *KeyVault) TLSConfig() *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{v.certificate}, MinVersion: tls.VersionTLS12}
}

// Listener adds the vault's TLS to inner: http.Serve(v.Listener(inner), v).
func (v *KeyVault) Listener(inner net.Listener) net.Listener {
	return tls.NewListener(inner, v.TLSConfig())
}

// ClientTransport returns a proxy-free transport that trusts only this vault.
func (v *KeyVault) ClientTransport() *http.Transport {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(v.caPEM)
	return &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}}
}

// SetSecret creates a secret or rotates it, and returns the new version. Older
// versions stay readable.
func (v *KeyVault) SetSecret(name, value string) (version string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	s := v.secret(name)
	s.values = append(s.values, value)
	return versionName(len(s.values))
}

// SetDisabled disables or enables every version of a secret.
func (v *KeyVault) SetDisabled(name string, disabled bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.secret(name).disabled = disabled
}

// SetForbidden takes away or restores everyone's role on a secret.
func (v *KeyVault) SetForbidden(name string, forbidden bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.secret(name).forbidden = forbidden
}

// SetReaders lets only the identities with these client IDs read. None means all.
func (v *KeyVault) SetReaders(clientIDs ...string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.readers = clientIDs
}

// SetFirewall makes the vault's network rules refuse, or admit, every client.
func (v *KeyVault) SetFirewall(closed bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.firewall = closed
}

// SetResource moves the vault to another cloud, such as "https://vault.azure.cn".
func (v *KeyVault) SetResource(resource string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.resource = resource
}

// Throttle admits limit authenticated requests in each window, and answers the
// rest with 429 and a Retry-After of the window's end. A zero window ends it.
func (v *KeyVault) Throttle(limit int, window time.Duration) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.limit, v.window, v.windowEnds = limit, window, time.Time{}
}

// Fail queues faults for the next requests, with or without a token.
func (v *KeyVault) Fail(faults ...Fault) { v.queue(vaultQueue, faults) }

func (v *KeyVault) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	v.serve(w, r, vaultQueue, v.respond)
}

func (v *KeyVault) secret(name string) *secret {
	name = strings.ToLower(name)
	if v.secrets[name] == nil {
		v.secrets[name] = &secret{}
	}
	return v.secrets[name]
}

func versionName(number int) string { return fmt.Sprintf("%032x", number) }

func vaultError(status int, code, innerCode, message string) answer {
	detail := object{"code": code, "message": message}
	if innerCode != "" {
		detail["innererror"] = object{"code": innerCode}
	}
	return jsonAnswer(status, object{"error": detail})
}

func (v *KeyVault) challenge(message string) answer {
	reply := vaultError(http.StatusUnauthorized, "Unauthorized", "", message)
	reply.header = http.Header{}
	reply.header.Set("WWW-Authenticate", fmt.Sprintf("Bearer authorization=%q, resource=%q", vaultAuthority, v.resource))
	return reply
}

func (v *KeyVault) respond(r *http.Request) answer {
	bearer, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if !ok {
		return v.challenge("AKV10000: Request is missing a Bearer or PoP token.")
	}
	token, ok := parseToken(bearer)
	if !ok || token.Expires < time.Now().Unix() {
		return v.challenge("The token is malformed or has expired.")
	}
	if strings.TrimSuffix(token.Audience, "/") != v.resource {
		return v.challenge("AKV10022: Invalid audience. Expected " + v.resource + ", found: " + token.Audience + ".")
	}
	if wait := v.throttled(); wait > 0 {
		reply := vaultError(http.StatusTooManyRequests, "Throttled", "",
			"Request was not processed because too many requests were received. "+
				"Reason: VaultRequestTypeLimitReached")
		reply.RetryAfter = wait
		return reply
	}
	rest, ok := strings.CutPrefix(r.URL.Path, "/secrets/")
	if !ok || r.Method != http.MethodGet || r.URL.Query().Get("api-version") == "" {
		return vaultError(http.StatusBadRequest, "BadParameter", "", "The method, path or api-version is not valid.")
	}
	name, version, _ := strings.Cut(rest, "/")
	return v.read(r.Host, name, version, token.ClientID)
}

func (v *KeyVault) throttled() time.Duration {
	if v.window == 0 {
		return 0
	}
	now := time.Now()
	if !now.Before(v.windowEnds) {
		v.windowEnds, v.windowReads = now.Add(v.window), 0
	}
	if v.windowReads++; v.windowReads <= v.limit {
		return 0
	}
	return v.windowEnds.Sub(now)
}

func (v *KeyVault) read(host, name, version, clientID string) answer {
	s := v.secret(name)
	caller := "\r\nCaller: appid=" + clientID + "\r\nVault: " + host
	switch {
	case v.firewall:
		return vaultError(http.StatusForbidden, "Forbidden", "ForbiddenByFirewall",
			"Client address is not authorized and caller is not a trusted service."+caller)
	case s.forbidden || (len(v.readers) > 0 && !slices.Contains(v.readers, clientID)):
		return vaultError(http.StatusForbidden, "Forbidden", "ForbiddenByRbac",
			"Caller is not authorized to perform action on resource."+caller)
	case s.disabled:
		return vaultError(http.StatusForbidden, "Forbidden", "SecretDisabled",
			"Operation get is not allowed on a disabled secret.")
	}
	for i, value := range slices.Backward(s.values) {
		if version == "" || version == versionName(i+1) {
			return jsonAnswer(http.StatusOK, object{
				"value":      value,
				"id":         "https://" + host + "/secrets/" + name + "/" + versionName(i+1),
				"attributes": object{"enabled": true, "recoveryLevel": "Recoverable+Purgeable"},
			})
		}
	}
	return vaultError(http.StatusNotFound, "SecretNotFound", "",
		"A secret with (name/id) "+name+" was not found in this key vault.")
}
