package cloudconfig

import (
	"encoding/json"
	"flag"
	"strings"
	"testing"

	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"
)

// The providers parse azure.json with sigs.k8s.io/yaml, and scripts with a JSON parser.
func roundTrip(t rapid.TB, text string) {
	document := Document{}
	for _, name := range []string{KeyClientSecret, "unknownKey"} {
		if err := document.SetText(name, text); err != nil {
			t.Fatal(err)
		}
	}
	content := document.Encode()
	var asYAML, asJSON struct {
		Secret  string `json:"aadClientSecret"`
		Unknown string `json:"unknownKey"`
	}
	if err := yaml.Unmarshal(content, &asYAML); err != nil || asYAML.Secret != text || asYAML.Unknown != text {
		t.Fatalf("%+q came back from %s as %+q, %v", text, content, asYAML, err)
	}
	if err := json.Unmarshal(content, &asJSON); err != nil || asJSON != asYAML {
		t.Fatalf("%+q came back from JSON as %+q, %v", text, asJSON, err)
	}
}

func TestAnyStringSurvives(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		if err := seed.Value.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	awkward := rapid.SampledFrom([]string{
		`"`, `\`, `\/`, "$", "&<", " #", ": ", "\n", "\r", "\t", "  ", "\x00", "\x7f",
		"\u0085", "\u00a0", "\u2028", "\ufeff", "\uffff", "😀", "true", "010", "null", "\n---\n",
	})
	rapid.Check(t, func(t *rapid.T) {
		roundTrip(t, strings.Join(rapid.SliceOf(rapid.OneOf(rapid.String(), awkward)).Draw(t, "parts"), ""))
	})
}

func TestEveryCharacterSurvives(t *testing.T) {
	var all strings.Builder
	for r := rune(0); r < 0x10100; r++ {
		all.WriteRune(r)
	}
	roundTrip(t, all.String()+"\U0010ffff")
}

func TestTextThatJSONCannotHoldIsRefused(t *testing.T) {
	if err := (Document{}).SetText(KeyClientSecret, "planted\xff"); err == nil ||
		strings.Contains(err.Error(), "planted") {
		t.Errorf("got %v", err)
	}
}

func TestParseTypesKnownKeys(t *testing.T) {
	const want = `{
  "aadClientSecret": "12345",
  "extra": [
    1.50,
    "a/b"
  ],
  "useInstanceMetadata": false,
  "vmCacheTTLInSeconds": 10000000
}
`
	document, err := Parse([]byte("\ufeff" + `{"AADClientSecret": 12345, "extra": [1.50, "a\/b"],` +
		` "useInstanceMetadata": "false", "vmCacheTTLInSeconds": 10000000, "location": null}`))
	if got := string(document.Encode()); err != nil || got != want {
		t.Errorf("got %s, %v", got, err)
	}
	if document, err = Parse([]byte("TenantID: t\r\n")); err != nil || document.Text("tenantId") != "t" {
		t.Errorf("YAML gave %v, %v", document, err)
	}
}

func TestShowHidesWhatMayBeSecret(t *testing.T) {
	for _, content := range []string{
		`{"AADCLIENTSECRET": "planted"}`,
		`{"aadClientCertPassword": "planted"}`,
		`{"mine": {"deep": ["planted"]}}`,
		`{"aadClientSecret": "planted`,
		`{"aadClientSecret": {"a": "planted"}}`,
		`{"vmType": "planted"}`,
		`{"useInstanceMetadata": "planted"}`,
		`["planted"]`,
		"aadClientSecret: planted",
		"planted",
	} {
		if shown := Show([]byte(content)); strings.Contains(shown, "planted") {
			t.Errorf("%s is shown as %s", content, shown)
		}
	}
	if shown := Show([]byte(`{"location": "westeurope"}`)); !strings.Contains(shown, "westeurope") {
		t.Errorf("a plain key is shown as %s", shown)
	}
}
