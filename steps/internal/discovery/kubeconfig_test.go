package discovery

import (
	"strings"
	"testing"
)

func TestAKubeconfigThatDoesNotParseSaysWhy(t *testing.T) {
	for content, want := range map[string]string{
		"kind: Config\nusers:\n\t- planted": "not valid near line 3",
		"```yaml\nkind: planted\n```":       "remove any text around it",
		"planted":                           "remove any text around it",
		"users: *planted":                   "remove any text around it",
		"users: [{user: planted}]":          "users.user holds the wrong kind",
		"clusters: [{cluster: {certificate-authority-data: planted!}}]": "-data is not base64",
	} {
		_, err := ParseKubeconfig([]byte(content), nil)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "planted") {
			t.Errorf("%q: got %v, want %q and no value", content, err, want)
		}
	}
}
