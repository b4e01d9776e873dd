package host

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// CommandOf returns a systemd service's program and arguments: those of its process if it runs, else CommandInFiles.
func (v View) CommandOf(ctx context.Context, service string) []string {
	if status, err := v.Services.Status(ctx, service); err == nil && status.Running {
		if line, _ := v.Files.ReadFile(fmt.Sprintf("/proc/%d/cmdline", status.PID)); len(line) > 0 {
			return strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
		}
	}
	return v.CommandInFiles(service)
}

var bracedVariable = regexp.MustCompile(`\$\{\w+\}`)

// CommandInFiles returns what systemd would start, by the unit, its drop-ins and their environment files.
// It is nil without a unit.
func (v View) CommandInFiles(service string) (command []string) {
	settings, variables := v.unitSettings(service+".service"), map[string]string{}
	for _, line := range settings["Environment"] {
		for _, assignment := range SplitWords(line) {
			name, value, _ := strings.Cut(assignment, "=")
			variables[name] = value
		}
	}
	for _, path := range settings["EnvironmentFile"] {
		content, _ := v.Files.ReadFile(strings.TrimPrefix(path, "-"))
		maps.Copy(variables, ParseEnvironmentFile(content))
	}
	for _, word := range SplitWords(strings.Join(settings["ExecStart"], " ")) {
		if name, isVariable := strings.CutPrefix(word, "$"); isVariable && !strings.HasPrefix(name, "{") {
			command = append(command, SplitWords(variables[name])...)
			continue
		}
		command = append(command, bracedVariable.ReplaceAllStringFunc(word, func(braced string) string {
			return variables[strings.Trim(braced, "${}")]
		}))
	}
	return command
}

// unitSettings has the values of each key in order. An empty value drops those before it.
func (v View) unitSettings(unit string) map[string][]string {
	fragment, dropIns := "", map[string]string{}
	for _, dir := range slices.Insert(UnitDirs(), 1, "/run/systemd/system") {
		if fragment == "" && v.Exists(dir+"/"+unit) {
			fragment = dir + "/" + unit
		}
		names, _ := v.Files.ReadDir(dir + "/" + unit + ".d")
		for _, name := range names {
			if strings.HasSuffix(name, ".conf") {
				dropIns[name] = cmp.Or(dropIns[name], dir+"/"+unit+".d/"+name)
			}
		}
	}
	paths := []string{fragment}
	for _, name := range slices.Sorted(maps.Keys(dropIns)) {
		paths = append(paths, dropIns[name])
	}
	settings := map[string][]string{}
	for _, path := range paths {
		content, _ := v.Files.ReadFile(path)
		text := unitComment.ReplaceAllString(strings.ReplaceAll(string(content), "\r\n", "\n"), "")
		for line := range strings.Lines(strings.NewReplacer("\\\n", " ", "%%", "%").Replace(text)) {
			key, value, _ := strings.Cut(line, "=")
			if key, value = strings.TrimSpace(key), strings.TrimSpace(value); value == "" {
				delete(settings, key)
			} else {
				settings[key] = append(settings[key], value)
			}
		}
	}
	return settings
}

var (
	unitComment = regexp.MustCompile(`(?m)^[ \t]*[#;].*\n?`)
	// A value is any number of quoted parts, and then plain text in which a quote means nothing.
	environmentLine = regexp.MustCompile(
		`(?m)^[ \t]*(\w+)[ \t]*=[ \t]*((?:(?:'[^']*'|"(?:[^"\\]|\\(?s:.))*")[ \t]*)*)((?:[^\n\\]|\\(?s:.))*)`)
	quotedPart     = regexp.MustCompile(`'[^']*'|"(?:[^"\\]|\\(?s:.))*"`)
	escaped        = regexp.MustCompile(`\\(?:\n|(.))`)
	escapedInQuote = regexp.MustCompile("\\\\(?:\n|([\"\\\\`$]))")
)

// ParseEnvironmentFile reads a file as systemd's EnvironmentFile= does.
func ParseEnvironmentFile(content []byte) map[string]string {
	variables := map[string]string{}
	for _, match := range environmentLine.FindAllStringSubmatch(strings.ReplaceAll(string(content), "\r\n", "\n"), -1) {
		var value strings.Builder
		for _, part := range quotedPart.FindAllString(match[2], -1) {
			inner := part[1 : len(part)-1]
			if part[0] == '"' {
				inner = escapedInQuote.ReplaceAllString(inner, "$1")
			}
			value.WriteString(inner)
		}
		variables[match[1]] = value.String() + escaped.ReplaceAllString(strings.TrimRight(match[3], " \t"), "$1")
	}
	return variables
}

// SplitWords splits a $VARIABLE on a command line as systemd does.
func SplitWords(text string) (words []string) {
	var word []byte
	var quote byte
	inWord := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && i+1 < len(text):
			i++
			word, inWord = append(word, text[i]), true
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote, inWord = c, true
		case quote != 0 || !strings.ContainsRune(" \t\r\n", rune(c)):
			word, inWord = append(word, c), true
		case inWord:
			words, word, inWord = append(words, string(word)), nil, false
		}
	}
	if inWord {
		words = append(words, string(word))
	}
	return words
}
