package config

import (
	"bytes"
	"encoding/base64"
	"testing"
)

func FuzzPEM(f *testing.F) {
	const block = "-----BEGIN CERTIFICATE-----\nYWJj\n-----END CERTIFICATE-----\n"
	for _, seed := range []string{
		block, "a comment\r\n" + block + block, base64.StdEncoding.EncodeToString([]byte(block)),
		`-----BEGIN CERTIFICATE-----\nYWJj\n-----END CERTIFICATE-----`, "-----BEGIN ", "\x30\x05\x02\x01\x03\x30\x00",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		canonical, err := canonicalPEM(data)
		if err != nil {
			return
		}
		if again, err := canonicalPEM(canonical); err != nil || !bytes.Equal(again, canonical) {
			t.Errorf("%q is read back as %q, %v", canonical, again, err)
		}
	})
}
