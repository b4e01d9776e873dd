package secret

import "regexp"

var shapes = []struct {
	name    string
	pattern *regexp.Regexp
}{
	{"a bootstrap token", regexp.MustCompile(`\b[a-z0-9]{6}\.[a-z0-9]{16}\b`)},
	{"a private key", regexp.MustCompile(`PRIVATE KEY( BLOCK)?-----`)},
	{"a storage signature", regexp.MustCompile(`[?&]sig=[\w%]{16}`)},
	{"a URL's password", regexp.MustCompile(`://[^/\s:@]+:[^/\s@$][^/\s@]*@`)},
	{"a registry's login", regexp.MustCompile(`"(auth|identitytoken)"\s*:\s*"[^"]{8}`)},
}

// ShapeIn names what the text holds that can only be a secret, or returns "".
func ShapeIn(text []byte) string {
	for _, shape := range shapes {
		if shape.pattern.Match(text) {
			return shape.name
		}
	}
	return ""
}
