package plaintext

import (
	"encoding/json"
	"unicode/utf8"
)

// Bytes are stored in JSON as text if they are text, so that a search of the disk for a secret finds it.
type Bytes []byte

type binary struct {
	Base64 []byte `json:"base64"`
}

// MarshalJSON implements json.Marshaler.
func (b Bytes) MarshalJSON() ([]byte, error) {
	if utf8.Valid(b) {
		return json.Marshal(string(b))
	}
	return json.Marshal(binary{b})
}

// UnmarshalJSON implements json.Unmarshaler.
func (b *Bytes) UnmarshalJSON(encoded []byte) error {
	var (
		text  string
		other binary
	)
	if json.Unmarshal(encoded, &text) == nil {
		*b = Bytes(text)
		return nil
	}
	err := json.Unmarshal(encoded, &other)
	*b = other.Base64
	return err
}
