package config

import (
	"encoding/json"
	"net/url"
	"reflect"
	"regexp"
	"strings"

	"azure-node-agent/agent/secret"
)

// Value is a certificate, key, token or secret: given in place, or by exactly one reference.
// A Resolver gets at its content.
//
// A field's config tag says what it holds: "secret", "public", or "url" for a URL that is secret
// only with a password. Untagged content is masked in View, but is not taken out of diffs and logs.
type Value struct {
	File     string
	Env      string
	KeyVault string

	// A pointer, so that fmt shows an address when it meets a Value in an unexported field.
	inline *string
	// bound is the content of Env, when a source has supplied it.
	bound *string
}

// The config tags of a Value.
const (
	tagSecret = "secret"
	tagPublic = "public"
	tagURL    = "url"
)

var (
	envName     = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	keyVaultURL = regexp.MustCompile(`(?i)^https://[^/@?#\s]+/secrets/[0-9a-z-]+(/[0-9a-z]*)?/?$`)
)

// Literal returns a Value that is given in place.
func Literal(text string) Value {
	if text == "" {
		return Value{}
	}
	return Value{inline: &text}
}

// IsSet reports whether the config gives the value at all.
func (v Value) IsSet() bool { return v != Value{} }

// IsInline reports whether the value is given in place.
func (v Value) IsInline() bool { return v.inline != nil }

// Equal reports whether both give the same text or the same reference.
func (v Value) Equal(other Value) bool {
	return v.File == other.File && v.Env == other.Env && v.KeyVault == other.KeyVault && v.text() == other.text()
}

func (v Value) text() string {
	if v.inline == nil {
		return ""
	}
	return *v.inline
}

// String names the value's source, never its content.
func (v Value) String() string {
	switch {
	case v.File != "":
		return "file " + v.File
	case v.Env != "":
		return "environment variable " + v.Env
	case v.KeyVault != "":
		return "Key Vault secret " + v.KeyVault
	case v.IsInline():
		return "the inline value"
	}
	return "the unset value"
}

// reference returns the key and the target of a value that is not given in place.
func (v Value) reference() (key, target string) {
	switch {
	case v.File != "":
		return "file", v.File
	case v.Env != "":
		return "env", v.Env
	}
	return "keyVault", v.KeyVault
}

// MarshalJSON gives the reference, or the mask.
func (v Value) MarshalJSON() ([]byte, error) {
	if v.IsInline() || !v.IsSet() {
		return json.Marshal(secret.Mask)
	}
	key, target := v.reference()
	return json.Marshal(map[string]string{key: target})
}

// isSecret reports whether content, in a field with that tag, is known to be a secret.
func isSecret(tag, content string) bool {
	switch tag {
	case tagURL:
		return strings.Contains(content, "@")
	case tagSecret:
		// aks-engine's stand-in for a secret under a managed identity.
		return content != "msi"
	}
	return holdsPrivateKey(content)
}

// isShown reports whether content, in a field with that tag, is known not to be a secret.
func isShown(tag, content string) bool {
	return !isSecret(tag, content) && (tag != "" || onlyCertificates(content))
}

// conceal makes secret.Redact hide what is secret in content.
func conceal(tag, content string) {
	if !isSecret(tag, content) {
		return
	}
	if _, err := canonicalPEM([]byte(content)); err == nil {
		// That has concealed the private keys, and left certificates beside them readable.
		return
	}
	secret.New(content)
	if u, err := url.Parse(content); err == nil && tag == tagURL {
		password, _ := u.User.Password()
		secret.New(password)
	}
}

// Reference is a Value that the config sets.
type Reference struct {
	Field Field
	Value Value

	tag string
}

// References lists every Value that is set, inline ones too, in a stable order.
func (c *NodeConfig) References() []Reference {
	var found []Reference
	walk(reflect.ValueOf(c).Elem(), nil, "", func(v reflect.Value, field Field, tag string) {
		if value, ok := v.Addr().Interface().(*Value); ok && value.IsSet() {
			found = append(found, Reference{Field: field, Value: *value, tag: tag})
		}
	})
	return found
}
