package kubeletconfig

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func FuzzTextStaysText(f *testing.F) {
	for _, text := range []string{
		"", "yes", "N", "Off", "~", "null", "1.30", "0o17", "1_000", "1e3", "12:30:45", ".inf", "2024-01-01", "<<", "=",
		"a: b", "#a", " a\n", "\n\tb\r\n", `C:\k`, "10%", "*a", "\x00\x7f\u0085\u2028\ufeff", "😀",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = string([]rune(text))
		want := object{text: []any{text}}
		settings := render(t, linuxInput(34, withFields(object{"staticPodURLHeader": want})))
		if diff := cmp.Diff(want, fileOf(t, settings)["staticPodURLHeader"]); diff != "" {
			t.Errorf("%s\n%s", settings.ConfigFile, diff)
		}
	})
}
