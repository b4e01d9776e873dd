package document

import (
	"bytes"
	"cmp"
	"regexp"
	"strconv"
	"strings"
)

var (
	yamlPosition  = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
)

// explain places a complaint of the parser, and gives it with no text from the file in it.
func explain(err error, text []byte) (line int, message string) {
	line, message = 1, err.Error()
	// The only message of the parser that quotes its input.
	if match := unknownAnchor.FindStringSubmatch(message); match != nil {
		before, _, _ := bytes.Cut(text, []byte("*"+match[1]))
		return 1 + bytes.Count(before, []byte("\n")),
			"not valid YAML: an alias has no anchor; put quotes around text that starts with *"
	}
	if match := yamlPosition.FindStringSubmatch(message); match != nil {
		// The parser gives no number for the first line.
		line, _ = strconv.Atoi(cmp.Or(match[1], "1"))
		message = message[len(match[0]):]
	}
	for _, slip := range slips {
		if !strings.Contains(message, slip.complaint) {
			continue
		}
		if at := slip.pattern.FindIndex(text); at != nil {
			found := 1 + bytes.Count(text[:at[0]], []byte("\n"))
			// The parser may notice a slip a few lines later, and places no control character.
			if found <= line+1 && found >= line-3 || slip.complaint == "control" {
				return found, "not valid YAML or JSON: " + slip.advice
			}
		}
	}
	if strings.Contains(message, "cannot start any token") {
		message += "; indent with spaces, not tabs, and put quotes around text that starts with @, % or `"
	}
	return line, "not valid YAML or JSON: " + message
}

// slips are causes that the parser's own complaint does not point to.
var slips = []struct {
	complaint string
	pattern   *regexp.Regexp
	advice    string
}{
	{"cannot start", regexp.MustCompile("(?m)^```"), "remove the Markdown fence around it"},
	{"control", regexp.MustCompile(`[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f]`),
		"remove the control character on this line"},
	{"", regexp.MustCompile(`(?m)(^ *|^[ "\w-]+:)\x{a0}`), "replace the no-break space on this line with a plain one"},
	{"", regexp.MustCompile(`(?m)^[ \t]*//`), "remove the // comment; only YAML has comments, which start with #"},
}
