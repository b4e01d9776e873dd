package config

import "azure-node-agent/agent/secret"

// Value is a certificate, key, token or secret: given in place, or by exactly one reference.
type Value struct {
	Inline   secret.Text
	File     string
	Env      string
	KeyVault string
}

// IsSet reports whether the config gives the value at all.
func (v Value) IsSet() bool {
	return !v.Inline.IsEmpty() || v.File != "" || v.Env != "" || v.KeyVault != ""
}
