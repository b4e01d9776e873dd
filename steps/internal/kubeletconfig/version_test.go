package kubeletconfig

import "testing"

func TestParseVersion(t *testing.T) {
	for text, want := range (strs{
		"v1.34.3": "1.34.3", "1.30": "1.30.0", "1.17.5-azs": "1.17.5", "Kubernetes v1.34.3\r\n": "1.34.3",
		"v1.35.0-alpha.1.23+abcdef-dirty": "1.35.0", "1.31.4+k3s1": "1.31.4",
	}) {
		if got, err := ParseVersion(text); err != nil || got.String() != want {
			t.Errorf("ParseVersion(%q) = %v, %v; want %s", text, got, err, want)
		}
	}
	for _, text := range []string{
		"", "1", "latest", "2.0.0", "1.x", "1.2.3.4", "v0.0.0-master", "1.99999999999999999999",
	} {
		if got, err := ParseVersion(text); err == nil {
			t.Errorf("ParseVersion(%q) = %v, want an error", text, got)
		}
	}
}
