package secret

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

type assignment struct{ name, value string }

const shellQuoted = `"(?:[^"\\]|\\.)*"|'[^']*'|\\.`

var (
	// settingLine is a line of an environment, INI or properties file, or of damaged YAML or JSON.
	settingLine     = lazyRegexp(`^(?:export\s+)?"?([\w.-]+)"?\s*(?:=|:\s)\s*["']?(.*?)["']?,?$`)
	shellAssignment = lazyRegexp(`(?s)(?:^|[\s;])(\w+)=((?:` + shellQuoted + `|[^\s;"'\\])+)`)
	shellQuote      = lazyRegexp(`(?s)` + shellQuoted)
	unescapeQuoted  = strings.NewReplacer(`\"`, `"`, `\\`, `\`, `\$`, `$`, "\\`", "`", "\\\n", "")
)

// assignments reads a secret in every way that a program might. Nothing says what its format is, and a wrong
// reading only hides a little more.
func assignments(secret string) (found []assignment) {
	if !strings.ContainsAny(secret, "=:") {
		return nil
	}
	secret = strings.TrimPrefix(secret, "\ufeff")
	for _, line := range lines(secret) {
		if match := settingLine().FindStringSubmatch(line); match != nil && !scaffolding().MatchString(line) {
			found = append(found, assignment{match[1], match[2]})
		}
	}
	for _, match := range shellAssignment().FindAllStringSubmatch(secret, -1) {
		found = append(found, assignment{match[1], shellQuote().ReplaceAllStringFunc(match[2], unquoteShell)})
	}
	// JSON is YAML too.
	for decoder := yaml.NewDecoder(strings.NewReader(secret)); ; {
		var document yaml.Node
		if decoder.Decode(&document) != nil {
			return found
		}
		found = appendScalars(found, "", &document)
	}
}

func unquoteShell(quoted string) string {
	switch inner := quoted[1 : len(quoted)-1]; quoted[0] {
	case '\'':
		return inner
	case '"':
		return unescapeQuoted.Replace(inner)
	}
	return strings.TrimPrefix(quoted[1:], "\n")
}

// appendScalars names each scalar by the nearest key above it.
func appendScalars(found []assignment, name string, node *yaml.Node) []assignment {
	if node.Kind == yaml.ScalarNode && name != "" {
		return append(found, assignment{name, node.Value})
	}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 {
			name = child.Value
		} else {
			found = appendScalars(found, name, child)
		}
	}
	return found
}
