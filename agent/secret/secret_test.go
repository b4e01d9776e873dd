package secret_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"azure-node-agent/agent/secret"
)

func TestTextCannotPrintItself(t *testing.T) {
	const planted = "hunter2-hunter2"
	text := secret.New(planted)
	holder := struct{ Exported, hidden secret.Text }{text, text}
	encoded, err := json.Marshal(holder)
	if err != nil {
		t.Fatal(err)
	}
	for _, shown := range []string{string(encoded),
		fmt.Sprintf("%v %+v %#v %s %q %x", holder, holder, holder, text, text, text)} {
		if strings.Contains(shown, planted) || !strings.Contains(shown, secret.Mask) {
			t.Errorf("shown as %s", shown)
		}
	}
	if text.Reveal() != planted {
		t.Errorf("revealed as %q", text.Reveal())
	}
}

func TestRedactKnowsHowProgramsRepeatASecret(t *testing.T) {
	const planted = `a"b\c<d>&e`
	secret.New(planted)
	secret.New("msi")
	inJSON, _ := json.Marshal(planted)
	for text, want := range map[string]string{
		planted + "!":              "(secret)!",
		fmt.Sprintf("%q", planted): `"(secret)"`,
		string(inJSON):             `"(secret)"`,
		base64.StdEncoding.EncodeToString([]byte(planted)): "(secret)",
		"a misfit msi": "a misfit msi",
	} {
		if got := secret.Redact(text); got != want {
			t.Errorf("Redact(%q) = %q, want %q", text, got, want)
		}
	}
}
