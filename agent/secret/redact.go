package secret

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Shorter text, such as aks-engine's placeholder "msi", would blank out ordinary words.
const shortestRedacted = 6

var known struct {
	sync.Mutex
	spellings map[string]bool
	replacer  *strings.Replacer
}

// Redact hides every secret that this process has seen. It guards text that other programs wrote,
// such as kubelet's log or a server's error, where the type cannot.
func Redact(text string) string {
	known.Lock()
	if known.replacer == nil {
		longestFirst := slices.SortedFunc(maps.Keys(known.spellings), func(a, b string) int {
			return cmp.Compare(len(b), len(a))
		})
		var pairs []string
		for _, spelling := range longestFirst {
			pairs = append(pairs, spelling, Mask)
		}
		known.replacer = strings.NewReplacer(pairs...)
	}
	replacer := known.replacer
	known.Unlock()
	return replacer.Replace(text)
}

func remember(value string) {
	if len(strings.TrimSpace(value)) < shortestRedacted {
		return
	}
	known.Lock()
	defer known.Unlock()
	if known.spellings[value] {
		return
	}
	if known.spellings == nil {
		known.spellings = map[string]bool{}
	}
	for _, spelling := range spellings(value) {
		known.spellings[spelling] = true
	}
	known.replacer = nil
}

// spellings lists the forms in which programs repeat a value.
func spellings(value string) []string {
	unquote := func(quoted string) string { return quoted[1 : len(quoted)-1] }
	inJSON, _ := json.Marshal(value)
	forms := []string{
		value,
		strings.TrimSpace(value),
		unquote(strconv.Quote(value)),
		unquote(string(inJSON)),
		base64.StdEncoding.EncodeToString([]byte(value)),
	}
	if strings.Contains(value, "PRIVATE KEY-----") {
		// Logs and diffs break a key into lines.
		for line := range strings.FieldsSeq(value) {
			if len(line) >= 32 {
				forms = append(forms, line)
			}
		}
	}
	return forms
}
