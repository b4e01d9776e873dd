package inspect

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"
)

func TestScrubHidesSecretsByShapeAndKeepsJSONValid(t *testing.T) {
	const begin, end = "-----BEGIN EC " + "PRIVATE KEY-----\n", "\n-----END EC " + "PRIVATE KEY-----"
	body := strings.Repeat("Ab0+", 16)
	for text, want := range map[string]string{
		"a " + begin + body + end + " b":                        "a (secret) b",
		"a " + begin + body + "\n" + body + "\nnext line":       "a (secret)\nnext line",
		base64.StdEncoding.EncodeToString([]byte(begin + body)): "(secret)",
		"--token abcdef.0123456789abcdef x":                     "--token (secret) x",
		"a\nabcdef.0123456789abcdef":                            "a\n(secret)",
		"Authorization: Bearer abc.DEF-123_456":                 "Authorization: Bearer (secret)",
		"got eyJhbGciOiJSUzI1.eyJzdWIiOiIx.c2ln":                "got (secret)",
		"via http://me:p@ss@proxy:3128/x":                       "via http://me:(secret)@proxy:3128/x",
		`{"aadClientSecret": "a~b.c"}`:                          `{"aadClientSecret": "(secret)"}`,
		"https://a.example/b?sv=1&sig=a%2Bb&se=2":               "https://a.example/b?sv=1&sig=(secret)&se=2",
		"https://192.0.2.1:6443/healthz kubelet.go:12":          "https://192.0.2.1:6443/healthz kubelet.go:12",
	} {
		if got := Scrub(text); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
		encoded, _ := json.Marshal(text)
		var got string
		if err := json.Unmarshal([]byte(Scrub(string(encoded))), &got); err != nil ||
			got != want && !strings.Contains(text, "&") {
			t.Errorf("%s gives %q, %v; want %q", encoded, got, err, want)
		}
	}
	if got := Scrub(body + end + "\nnext"); got != "(secret)\nnext" {
		t.Errorf("a key without its start gives %q", got)
	}
}
