package config

import (
	"slices"
	"strconv"
	"strings"
	"unicode"

	"azure-node-agent/agent/fault"
)

// Field is the path of a setting, with list indexes as decimal strings.
type Field []string

// Child returns a new path that goes on from f.
func (f Field) Child(names ...string) Field { return slices.Concat(f, Field(names)) }

// Index returns the path of an item of the list at f.
func (f Field) Index(i int) Field { return f.Child(strconv.Itoa(i)) }

// String gives kubelet.flags.--max-pods, node.taints[0] or node.labels["example.com/pool"].
func (f Field) String() string {
	var b strings.Builder
	for i, name := range f {
		switch {
		case i > 0 && name != "" && strings.Trim(name, "0123456789") == "":
			b.WriteString("[" + name + "]")
		case name == "" || strings.ContainsFunc(name, needsQuotes):
			b.WriteString("[" + strconv.Quote(name) + "]")
		case i > 0:
			b.WriteString("." + name)
		default:
			b.WriteString(name)
		}
	}
	return b.String()
}

func needsQuotes(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' && r != '_'
}

// SafeName shortens a key that has swallowed its value, as in "token:abc" or "token=abc".
func SafeName(name string) string {
	if i := strings.IndexAny(name, ":= \t\n"); i >= 0 {
		name = name[:i+1] + "..."
	}
	if len(name) > 100 {
		name = strings.ToValidUTF8(name[:20], "") + "..."
	}
	return name
}

// Severity says whether a finding stops the run.
type Severity string

// The severities.
const (
	SeverityError   Severity = "error"
	SeverityWarning Severity = "warning"
)

// Finding is one thing wrong with a config.
type Finding struct {
	Severity Severity `json:"severity"`
	File     string   `json:"file,omitempty"`
	Line     int      `json:"line,omitempty"`
	Field    string   `json:"field,omitempty"`
	Message  string   `json:"message"`

	// followOn marks a finding about a field that had already failed to decode.
	followOn bool
}

// String gives "file:line: field: message", without the parts that are unknown.
func (f Finding) String() string {
	parts := []string{position(f.File, f.Line), f.Field, f.Message}
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ": ")
}

func position(file string, line int) string {
	if line == 0 {
		return file
	}
	return file + ":" + strconv.Itoa(line)
}

// Findings is everything wrong with a config.
type Findings []Finding

// Errors returns the findings that stop a run. Like Warnings, it leaves out what later checks
// said about a field that had already failed to decode.
func (fs Findings) Errors() Findings { return fs.with(SeverityError) }

// Warnings returns the findings that do not.
func (fs Findings) Warnings() Findings { return fs.with(SeverityWarning) }

func (fs Findings) with(severity Severity) (kept Findings) {
	for _, f := range fs {
		if f.Severity == severity && !f.followOn {
			kept = append(kept, f)
		}
	}
	return kept
}

// Err returns the errors as an *InvalidError, or nil when there are none.
func (fs Findings) Err() error {
	if errs := fs.Errors(); len(errs) > 0 {
		return &InvalidError{Findings: errs}
	}
	return nil
}

// InvalidError is a config that cannot be used.
type InvalidError struct {
	Findings Findings
}

// Error gives a line for each finding.
func (e *InvalidError) Error() string {
	lines := make([]string, len(e.Findings))
	for i, f := range e.Findings {
		lines[i] = f.String()
	}
	return strings.Join(lines, "\n")
}

// ExitCode is the status that the process exits with.
func (*InvalidError) ExitCode() fault.Code { return fault.Usage }
