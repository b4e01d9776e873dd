package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"azure-node-agent/agent/host"
	"azure-node-agent/test/must"
)

func TestGoldenCommandsInTheManual(t *testing.T) {
	var page strings.Builder
	page.WriteString("# Commands\n\nThis page is generated from the code. " +
		"`agent COMMAND --help` lists a command's flags.\n\n" +
		"| Command | Does |\n|---|---|\n")
	var visit func(*cobra.Command)
	visit = func(command *cobra.Command) {
		if !command.HasSubCommands() && !command.Hidden {
			fmt.Fprintf(&page, "| `%s` | %s |\n", command.CommandPath(), command.Short)
		}
		for _, child := range command.Commands() {
			visit(child)
		}
	}
	visit(rootCommand())
	matchGolden(t, "../../../docs/reference/commands.md", page.String())
}

// A command starts a line, a code span, a pipe's next part or a substitution.
var commandInText = regexp.MustCompile("(?m)(?:^ *|`|\\| |\\$\\(|sudo )agent( [a-z][^`|>#)\n]*)")

func TestEveryCommandInTheManualParses(t *testing.T) {
	found := 0
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md", "examples/*/*.md"} {
		for _, path := range must.Value(filepath.Glob("../../" + pattern)) {
			text := strings.ReplaceAll(string(must.Value(os.ReadFile(path))), "\\\n", " ")
			for _, match := range commandInText.FindAllStringSubmatch(withoutProse(text), -1) {
				if found++; !parses(host.SplitWords(match[1])) {
					t.Errorf("%s: there is no command `agent%s`", path, match[1])
				}
			}
		}
	}
	if found < 100 {
		t.Errorf("found only %d commands", found)
	}
}

// withoutProse keeps the shell blocks and the code spans.
func withoutProse(page string) string {
	return strings.Join(regexp.MustCompile("(?s)```sh\n.*?```|```.*?```|`[^`\n]*`").FindAllString(page, -1), "\n")
}

// parses lets a flag go without its value, as a sentence may name it so.
func parses(words []string) bool {
	command, rest, err := rootCommand().Find(words)
	if err != nil || command.HasSubCommands() && len(rest) > 0 {
		return false
	}
	command.InitDefaultHelpFlag()
	return !slices.ContainsFunc(rest, func(word string) bool {
		name, isFlag := strings.CutPrefix(word, "--")
		name, _, _ = strings.Cut(name, "=")
		return isFlag && command.Flag(name) == nil
	})
}
