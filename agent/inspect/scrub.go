package inspect

import (
	"regexp"
	"sync"

	"azure-node-agent/agent/secret"
)

// shapes match secrets that this process never read. Group 1 is kept. Apart from a whole key, none
// takes a quote or a backslash, so JSON stays JSON.
var shapes = sync.OnceValue(func() (compiled []*regexp.Regexp) {
	for _, shape := range []string{
		`(?s)()-----BEGIN [A-Z0-9 ]*PRIVATE KEY-----.*?-----END [A-Z0-9 ]*PRIVATE KEY-----`,
		// A key that a log has cut short, at its end or at its start.
		`()-----BEGIN [A-Z0-9 ]*PRIVATE KEY-----(?:(?:\s|\\+[rn])*[A-Za-z0-9+/=]{16,})*`,
		`(?m)()(?:^[A-Za-z0-9+/=]+\r?\n)+-----END [A-Z0-9 ]*PRIVATE KEY-----`,
		// Base64 of PEM, a bootstrap token and a JSON web token.
		`()LS0tLS1CRUdJTi[A-Za-z0-9+/=]+`,
		`(\b|\\[nt])[a-z0-9]{6}\.[a-z0-9]{16}\b`,
		`()eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*`,
		`(?i)(bearer +|authorization\\?"?[:=] *\[?\\?"?basic +)[\w.~+/=-]{8,}`,
		`(://[^\s"\\/:@]*:)[^\s"\\/]+(@)`,
		`(?i)([?&]sig=|(?:password|client_?secret|access_token|accountkey)(?:=(?:\\?")?|\\?": *\\?"))[^\s"\\&]+`,
	} {
		compiled = append(compiled, regexp.MustCompile(shape))
	}
	return compiled
})

// Scrub hides the secrets that this process has read, and whatever has the shape of one.
func Scrub(text string) string {
	text = secret.Redact(text)
	for _, shape := range shapes() {
		text = shape.ReplaceAllString(text, "${1}"+secret.Mask+"${2}")
	}
	return text
}
