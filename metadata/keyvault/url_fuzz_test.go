package keyvault

import (
	"net/url"
	"testing"
)

// The host that is checked against the allowed ones must be the host that is asked.
func FuzzSecretURL(f *testing.F) {
	for _, seed := range []string{"https://a.test/secrets/b", " HTTPS://[::1]:443/secrets/b/0a/", "https://a@b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := parseURL(text)
		if err != nil {
			return
		}
		asked, err := url.Parse(parsed.String())
		if again, _ := parseURL(parsed.String()); err != nil || asked.Host != parsed.Host || again != parsed {
			t.Errorf("%+v is read back as %+v, %v", parsed, again, err)
		}
	})
}
