package secret

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Shorter text, such as aks-engine's placeholder "msi", would blank out ordinary words.
const shortestAlone = 6

var (
	// scaffolding is a line that many files have: punctuation, a section, PEM's armour, a key that opens a
	// block, an interpreter, or the type of a Kubernetes object.
	scaffolding = lazyRegexp(`^(?:[][{}(),#=*\s-]*|\[[A-Za-z ]+\]|-----[A-Z ]+-----|(?:- )?"?[\w-]+"?: ?[[{|>-]*` +
		`|#!/.*|(?:apiVersion|kind): [\w./]+)$`)
	credentialName = lazyRegexp(`(?i)secret|pass|pw|token|key|auth|cred`)
	// plainWord and systemPath are values, such as "kubelet", that ordinary output is full of.
	plainWord  = lazyRegexp(`^[A-Za-z][a-z-]{0,10}$`)
	systemPath = lazyRegexp(`^/(?:bin|etc|opt|run|usr|var)/[\w./-]*$`)
)

// revealing lists the texts that would give away a secret or a part of it.
func revealing(secret string) []string {
	texts := wholeAndLines(secret)
	for _, a := range assignments(secret) {
		if a.value == "" || a.name == "apiVersion" || a.name == "kind" {
			continue
		}
		// Beside its name, even the shortest value is hidden.
		texts = append(texts, a.name+": "+a.value)
		for _, value := range spellings(a.value) {
			texts = append(texts, `"`+a.name+`":"`+value+`"`, `"`+a.name+`": "`+value+`"`)
			for _, opening := range []string{`=`, `="`, `='`, `=$'`} {
				texts = append(texts, a.name+opening+value)
			}
		}
		ordinary := plainWord().MatchString(a.value) && !credentialName().MatchString(a.name)
		if !ordinary && !systemPath().MatchString(a.value) {
			texts = append(texts, wholeAndLines(a.value)...)
		}
	}
	return texts
}

// wholeAndLines spells text, and each of its lines: logs, diffs and traces break text into lines.
func wholeAndLines(text string) []string {
	trimmed := strings.TrimSpace(text)
	if len(trimmed) < shortestAlone {
		return nil
	}
	texts := append(spellings(text), base64.StdEncoding.EncodeToString([]byte(text)))
	for _, line := range lines(text) {
		if line == trimmed || len(line) >= shortestAlone && !scaffolding().MatchString(line) {
			texts = append(texts, spellings(line)...)
		}
	}
	return append(texts, trimmed)
}

func lines(text string) []string {
	found := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
	for i := range found {
		found[i] = strings.TrimSpace(found[i])
	}
	return found
}

// spellings lists the forms in which programs repeat a text between quotes: Go, JSON, and the shells' `set -x`.
func spellings(text string) []string {
	unquote := func(quoted string) string { return quoted[1 : len(quoted)-1] }
	inJSON, _ := json.Marshal(text)
	return slices.Compact([]string{
		text,
		unquote(strconv.Quote(text)),
		unquote(string(inJSON)),
		strings.ReplaceAll(text, `'`, `'\''`),
		strings.ReplaceAll(text, `'`, `'"'"'`),
		bashEscaped(text, true),
		bashEscaped(text, false),
	})
}

// bashEscaped is what bash puts in $'...'. Whether it escapes bytes beyond ASCII depends on its locale.
func bashEscaped(text string, asciiOnly bool) string {
	var escaped []byte
	for _, b := range []byte(text) {
		if at := strings.IndexByte("\a\b\x1b\f\n\r\t\v\\'", b); at >= 0 {
			escaped = append(escaped, '\\', `abEfnrtv\'`[at])
		} else if b < ' ' || b == 0x7f || b > 0x7f && asciiOnly {
			escaped = fmt.Appendf(escaped, `\%03o`, b)
		} else {
			escaped = append(escaped, b)
		}
	}
	return string(escaped)
}

// lazyRegexp keeps the compilation out of the start of every command.
func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
