// Package secret holds text that must never be printed.
package secret

import (
	"fmt"
	"io"
)

// Mask stands in for a secret wherever one would be shown.
const Mask = "(secret)"

// Text is a secret. Every way of printing or encoding it gives Mask.
type Text struct {
	// A pointer, so that fmt shows an address when it meets a Text in an unexported field.
	value *string
}

// New wraps value, and makes Redact hide it from then on.
func New(value string) Text {
	if value == "" {
		return Text{}
	}
	known.remember(value)
	return Text{value: &value}
}

// Reveal returns the secret itself, for the file or request that needs it.
func (t Text) Reveal() string {
	if t.value == nil {
		return ""
	}
	return *t.value
}

// IsEmpty reports whether there is no secret.
func (t Text) IsEmpty() bool { return t.value == nil }

// Format prints Mask for every verb.
func (Text) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, Mask) }

// MarshalText gives Mask to JSON and YAML encoders.
func (Text) MarshalText() ([]byte, error) { return []byte(Mask), nil }
