package cse

import (
	"encoding/json"
	"errors"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/plaintext"
)

// maxSaved is several times the longest command that aks-engine makes. It bounds the parser's recursion.
const maxSaved = 256 << 10

const quoteIt = "put the whole value in single quotes"

var (
	// aks-engine's names are in upper case, which tells them from the command's own words.
	assignment = regexp.MustCompile(`^([A-Z][A-Z0-9_]*)=`)
	bareName   = regexp.MustCompile(`^[A-Z][A-Z0-9_]{2,}(:.*)?$`)
	valueEnd   = regexp.MustCompile(`^(;?(\s|$)|\\\n)`)

	// takesAssignments are the commands whose arguments may be NAME=value.
	takesAssignments = []string{"env", "sudo"}
	launchers        = []string{"agent", "bash", "env", "exec", "nohup", "sh", "sudo", "timeout"}
)

// WithSaved lays a saved NAME=value list or extension command line over the variables, as a shell
// would. Nothing in it is run or expanded. The error is a *config.InvalidError, and quotes no value.
func (v Variables) WithSaved(name string, data []byte) (Variables, error) {
	s := &saved{name: name, byName: map[string]variable{}}
	s.parse(data)
	if len(s.byName) == 0 && len(s.findings) == 0 {
		s.refuse(0, "has no NAME=value pairs; save the extension's commandToExecute, or one pair on each line")
	}
	merged := Variables{source: name, byName: map[string]variable{}}
	maps.Copy(merged.byName, v.byName)
	maps.Copy(merged.byName, s.byName)
	return merged, s.findings.Err()
}

type saved struct {
	name, text string
	byName     map[string]variable
	findings   config.Findings
}

func (s *saved) refuse(line uint, message string) {
	s.findings = append(s.findings,
		config.Finding{Severity: config.SeverityError, File: s.name, Line: int(line), Message: message})
}

func (s *saved) parse(data []byte) {
	text, err := plaintext.Decode(data)
	if err != nil {
		s.refuse(0, err.Error())
		return
	}
	s.text = unixLines(commandIn(text))
	switch {
	case len(s.text) > maxSaved:
		s.refuse(0, "is larger than the 256 KiB that a command line may be")
		return
	case strings.HasPrefix(strings.TrimSpace(s.text), "[concat("):
		s.refuse(0, "is an ARM template expression; save the command as the VM received it, with its values filled in")
		return
	}
	file, err := syntax.NewParser(syntax.KeepComments(true)).Parse(strings.NewReader(s.text), "")
	if err != nil {
		// The parser's own message may quote a secret.
		parseErr, _ := errors.AsType[syntax.ParseError](err)
		s.refuse(parseErr.Pos.Line(),
			"is not valid shell syntax; close each quote, and put values with punctuation in single quotes")
		return
	}
	if line, problem := misread(file, s.text); problem != "" {
		s.refuse(line, problem)
		return
	}
	for _, stmt := range file.Stmts {
		s.statement(stmt, false)
	}
}

// commandIn takes the command out of the extension's JSON settings, and returns other text as it is.
func commandIn(text []byte) string {
	var settings struct {
		CommandToExecute  string
		ProtectedSettings struct{ CommandToExecute string }
	}
	if json.Unmarshal(text, &settings) == nil {
		return settings.CommandToExecute + "\n" + settings.ProtectedSettings.CommandToExecute
	}
	return string(text)
}

func unixLines(text string) string {
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
}

func (s *saved) statement(stmt *syntax.Stmt, inSubshell bool) {
	inSubshell = inSubshell || stmt.Background
	switch command := stmt.Cmd.(type) {
	case nil:
	case *syntax.CallExpr:
		s.call(command)
		if inSubshell && len(command.Args) == 0 {
			for _, assign := range command.Assigns {
				s.set(assign.Name.Value, assign, "",
					"has punctuation after it, | or &, with which a shell would not set it; "+quoteIt)
			}
		}
	case *syntax.DeclClause:
		s.declaration(command)
	case *syntax.BinaryCmd:
		s.statement(command.X, inSubshell || command.Op == syntax.Pipe || command.Op == syntax.PipeAll)
		if command.Op == syntax.AndStmt {
			s.statement(command.Y, inSubshell)
		} else {
			s.conditional(command.Y)
		}
	default:
		s.conditional(stmt)
	}
}

// conditional marks the variables whose value only running the statement would tell.
func (s *saved) conditional(stmt *syntax.Stmt) {
	syntax.Walk(stmt, func(node syntax.Node) bool {
		if assign, ok := node.(*syntax.Assign); ok && assign.Name != nil {
			s.set(assign.Name.Value, assign, "",
				"is set inside a compound command, which is never run; move it to a line of its own")
		}
		return true
	})
}

func (s *saved) declaration(clause *syntax.DeclClause) {
	for i, assign := range clause.Args {
		if assign.Naked && i > 0 && !clause.Args[i-1].Naked {
			s.refuseSpace(clause.Args[i-1])
		}
		s.assign(assign)
	}
}

func (s *saved) refuseSpace(after *syntax.Assign) {
	s.refuse(after.Pos().Line(), "the value of "+after.Name.Value+" is followed by a space and more text; "+quoteIt)
}

func (s *saved) call(call *syntax.CallExpr) {
	for _, assign := range call.Assigns {
		s.assign(assign)
	}
	if len(call.Args) == 0 {
		return
	}
	command, _ := literal(call.Args[0])
	switch {
	case len(call.Assigns) > 0 && !path.IsAbs(command) && !slices.Contains(launchers, path.Base(command)):
		s.refuseSpace(call.Assigns[len(call.Assigns)-1])
		return
	case bareName.MatchString(command) || strings.Contains(command, "="):
		s.refuse(call.Pos().Line(), "is not NAME=value; write the name, then = with no space around it, then the value")
		return
	}
	for _, word := range call.Args[1:] {
		match := assignment.FindStringSubmatch(s.text[word.Pos().Offset():])
		if match == nil {
			continue
		}
		if !slices.Contains(takesAssignments, path.Base(command)) {
			s.refuse(word.Pos().Line(),
				match[1]+"= comes after a word that is not NAME=value, so a shell would not set it; remove that word")
			return
		}
		pair, problem := literal(word)
		s.set(match[1], word, strings.TrimPrefix(pair, match[0]), problem)
	}
}

func (s *saved) assign(assign *syntax.Assign) {
	switch {
	case assign.Naked:
	case assign.Append || assign.Array != nil || assign.Index != nil:
		s.set(assign.Name.Value, assign, "", "is not a plain assignment; "+quoteIt)
	default:
		value, problem := literal(assign.Value)
		s.set(assign.Name.Value, assign, value, problem)
	}
}

func (s *saved) set(name string, at syntax.Node, value, problem string) {
	if problem == "" && !valueEnd.MatchString(s.text[min(int(at.End().Offset()), len(s.text)):]) {
		value, problem = "", "has punctuation at which a shell would cut it short; "+quoteIt
	}
	s.byName[name] = variable{value: value, line: int(at.Pos().Line()), problem: problem}
}

var (
	// The parser leaves a line continuation in place if an escaped backslash comes before it.
	escaped         = regexp.MustCompile(`\\(?:\n|(.))`)
	escapedInQuotes = regexp.MustCompile("\\\\(?:\n|([$`\"\\\\]))")
	// A shell would drop this backslash, which whoever saved the value is unlikely to have meant.
	needlessEscape = regexp.MustCompile(`(^|[^\\])(\\\\)*\\[[:alnum:]]`)
	// Word processors and chat programs put these in place of quotes and spaces.
	typography = regexp.MustCompile(`[\x{2018}\x{2019}\x{201c}\x{201d}\x{a0}\x{200b}\x{feff}]`)
)

// literal removes a word's quotes, or says why its value cannot be known.
func literal(word *syntax.Word) (value, problem string) {
	const expands = "has a $ or ` that a shell would expand, and nothing is run here; " + quoteIt
	if word == nil {
		return "", ""
	}
	var b strings.Builder
	for _, part := range word.Parts {
		switch part := part.(type) {
		case *syntax.Lit:
			if needlessEscape.MatchString(part.Value) {
				return "", "has a backslash that a shell would drop; " + quoteIt
			}
			if typography.MatchString(part.Value) {
				return "", "has a curly quote or an invisible space; retype it with plain ones"
			}
			b.WriteString(escaped.ReplaceAllString(part.Value, "$1"))
		case *syntax.SglQuoted:
			if part.Dollar {
				return "", expands
			}
			b.WriteString(part.Value)
		case *syntax.DblQuoted:
			for _, inner := range part.Parts {
				text, ok := inner.(*syntax.Lit)
				if !ok {
					return "", expands
				}
				b.WriteString(escapedInQuotes.ReplaceAllString(text.Value, "$1"))
			}
		default:
			return "", expands
		}
	}
	return b.String(), ""
}
