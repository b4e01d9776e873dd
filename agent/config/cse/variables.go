package cse

import (
	"fmt"
	"slices"
	"strings"

	"azure-node-agent/agent/config"
)

// environmentName stands for the process's variables in messages.
const environmentName = "aks-engine's variables"

// Variables are the NAME=value pairs that aks-engine's VM extension gives its script.
type Variables struct {
	// source names the saved file, or is environmentName.
	source string
	byName map[string]variable
}

type variable struct {
	value string
	// line is zero for a variable of the environment.
	line int
	// problem says why the value cannot be known. It matters only if the variable is read.
	problem string
}

// FromEnviron takes the variables from pairs such as os.Environ returns.
func FromEnviron(environ []string) Variables {
	vars := Variables{source: environmentName, byName: map[string]variable{}}
	for _, pair := range environ {
		if name, value, ok := strings.Cut(pair, "="); ok {
			vars.byName[name] = variable{value: value}
		}
	}
	return vars
}

// reader hands out variables, and gathers what is wrong with those that were asked for.
// Its findings never quote a value.
type reader struct {
	Variables
	findings config.Findings
	// referenced holds the content of each {env} reference that was handed out.
	referenced map[string]string
}

func newReader(vars Variables) *reader {
	return &reader{Variables: vars, referenced: map[string]string{}}
}

func (r *reader) fail(name, format string, args ...any) {
	finding := config.Finding{
		Severity: config.SeverityError, File: environmentName, Line: r.byName[name].line,
		Field: name, Message: fmt.Sprintf(format, args...),
	}
	if finding.Line > 0 {
		finding.File = r.source
	}
	if !slices.ContainsFunc(r.findings, func(earlier config.Finding) bool { return earlier.Field == name }) {
		r.findings = append(r.findings, finding)
	}
}

func (r *reader) has(name string) bool {
	_, ok := r.byName[name]
	return ok
}

func (r *reader) text(name string) string {
	v := r.byName[name]
	if v.problem != "" {
		r.fail(name, "%s", v.problem)
	}
	return v.value
}

// is compares in any letter case.
func (r *reader) is(name, word string) bool { return strings.EqualFold(r.text(name), word) }

// enabled reads a switch, which aks-engine spells true or True.
func (r *reader) enabled(name string) bool {
	if r.text(name) != "" && !r.is(name, "true") && !r.is(name, "false") {
		r.fail(name, "must be true or false")
	}
	return r.is(name, "true")
}

// reference returns {env: name}, or no value if the variable is empty.
func (r *reader) reference(name string) config.Value { return r.derived(name, r.text(name)) }

// derived is reference for content that was taken out of another variable.
func (r *reader) derived(name, content string) config.Value {
	if content == "" {
		return config.Value{}
	}
	r.referenced[name] = content
	return config.Value{Env: name}
}
