package proxy

import (
	"net/http"
	"net/url"
	"testing"
)

// No request is sent: the test only asks which way one would go.
func TestExemptions(t *testing.T) {
	t.Setenv("HTTPS_PROXY", "http://inherited.invalid")
	t.Setenv("NO_PROXY", "inherited-exemption.invalid")
	configured := New([]string{".inside.invalid, 10.0.0.0/8"})
	configured.HTTPS = "http://configured.invalid"
	configured.Exempt("https://[2001:db8::1]:6443")
	inherited := New(nil).OrEnvironment()
	for _, test := range []struct {
		settings  Settings
		host, via string
	}{
		{configured.OrEnvironment(), "inherited-exemption.invalid", "configured.invalid"},
		{configured, "a.inside.invalid", ""},
		{configured, "10.1.2.3", ""},
		{configured, "[2001:db8::1]:6443", ""},
		{configured, "169.254.169.254", ""},
		{configured, "168.63.129.16:32526", ""},
		{inherited, "outside.invalid", "inherited.invalid"},
		{inherited, "inherited-exemption.invalid", ""},
		{inherited, "169.254.169.254", ""},
	} {
		via, err := test.settings.Func()(&http.Request{URL: &url.URL{Scheme: "https", Host: test.host}})
		if via == nil {
			via = &url.URL{}
		}
		if err != nil || via.Host != test.via {
			t.Errorf("%s goes through %q (%v), want %q", test.host, via.Host, err, test.via)
		}
	}
}
