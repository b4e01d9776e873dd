package config

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"azure-node-agent/agent/config/internal/shape"
	"azure-node-agent/agent/secret"
)

// Value is a certificate, key, token or secret: given in place, or by exactly one reference.
// A Resolver gets at its content. Its field's config tag says whether it is secret.
type Value struct {
	File     string
	Env      string
	KeyVault string

	// A pointer, so that fmt shows an address when it meets a Value in an unexported field.
	inline *string
	// bound is the content of Env, when a source has supplied it.
	bound *string
}

var (
	// EnvName matches the name of an environment variable.
	EnvName     = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	keyVaultURL = regexp.MustCompile(`(?i)^https://[^/@?#\s]+/secrets/[0-9a-z-]+(/[0-9a-z]*)?/?$`)
)

// Literal returns a Value that is given in place.
func Literal(text string) Value {
	if text == "" {
		return Value{}
	}
	return Value{inline: &text}
}

// ParseReference checks {key: to}, where key is file, env or keyVault. Its error does not quote to.
func ParseReference(key, to string) (Value, error) {
	switch {
	case to == "":
		return Value{}, fmt.Errorf("has an empty {%s} reference", key)
	case key == "file" && (strings.ContainsAny(to, "\n\x00") || HoldsPrivateKey(to)):
		return Value{}, errors.New("{file} takes a path; give content in place of the whole {file: ...}")
	case key == "file":
		return Value{File: to}, nil
	case key == "env" && !EnvName.MatchString(to):
		return Value{}, errors.New("{env} takes a variable's name, such as CLIENT_SECRET, with no $")
	case key == "env":
		return Value{Env: to}, nil
	case !keyVaultURL.MatchString(to):
		return Value{}, errors.New("{keyVault} takes a secret's URL, " +
			"such as https://VAULT.vault.azure.net/secrets/NAME, with or without a version")
	}
	return Value{KeyVault: to}, nil
}

// BoundEnv returns an {env} reference that has this content, whatever the environment holds.
func BoundEnv(name, content string) Value { return Value{Env: name, bound: &content} }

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

// isSecret reports whether content, in a field with that tag, is known to be a secret.
func isSecret(tag shape.Tag, content string) bool {
	switch tag {
	case shape.URL:
		return strings.Contains(content, "@")
	case shape.Secret:
		// aks-engine's stand-in for a secret under a managed identity.
		return content != "msi"
	}
	return HoldsPrivateKey(content) || tag == "" && PKCS12([]byte(content)) != nil
}

// isShown reports whether content, in a field with that tag, is known not to be a secret.
func isShown(tag shape.Tag, content string) bool {
	return !isSecret(tag, content) && (tag != "" || onlyCertificates(content))
}

// Conceal makes secret.Redact hide what is secret in content.
func Conceal(tag shape.Tag, content string) {
	if !isSecret(tag, content) {
		return
	}
	if _, err := canonicalPEM([]byte(content)); err == nil {
		// That has concealed the private keys, and left certificates beside them readable.
		return
	}
	secret.New(content)
	if u, err := url.Parse(content); err == nil && tag == shape.URL {
		password, _ := u.User.Password()
		secret.New(password)
	}
}
