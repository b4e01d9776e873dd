// Package scm talks to the Service Control Manager of Windows.
package scm

import (
	"regexp"
	"strings"
)

// CommandLine returns the line from which a service gets exactly these arguments.
func CommandLine(binary string, args []string) string {
	// Unquoted, C:\Program Files\x.exe would run C:\Program.exe.
	words := []string{`"` + binary + `"`}
	for _, arg := range args {
		words = append(words, word(arg))
	}
	return strings.Join(words, " ")
}

// word keeps %NAME% from being expanded, for which Windows has no escape: a quote follows each %,
// so that what lies between two of them is no variable's name.
func word(arg string) string {
	if arg != "" && !strings.ContainsAny(arg, " \t\r\n\v\"%") {
		return arg
	}
	parts := strings.Split(arg, "%")
	for i, part := range parts {
		if part != "" || arg == "" {
			parts[i] = quote(part)
		}
	}
	return strings.Join(parts, "%")
}

var beforeQuote = regexp.MustCompile(`(\\*)("|$)`)

// quote doubles the backslashes that come before a quote, the closing one included.
func quote(text string) string {
	return `"` + strings.ReplaceAll(beforeQuote.ReplaceAllString(text, "$1$1$2"), `"`, `\"`) + `"`
}
