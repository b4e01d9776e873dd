package config

import (
	"fmt"
	"slices"
)

// origins is a tree, shaped like the config, of where each setting came from.
type origins struct {
	file string
	line int
	// alias is the field's name in the user's file, when that file has another format.
	alias string
	// exposed marks a setting from user data, which any process on the VM can read.
	exposed bool
	// broken marks a setting that failed to decode and has been reported.
	broken bool
	// incomplete marks the root of a config that is only for showing.
	incomplete bool
	children   map[string]*origins
}

func (o *origins) child(name string) *origins {
	if o.children[name] == nil {
		if o.children == nil {
			o.children = map[string]*origins{}
		}
		o.children[name] = &origins{file: o.file, line: o.line}
	}
	return o.children[name]
}

// nearest returns the origin of field, or else of its nearest parent.
func (o *origins) nearest(field Field) (at *origins, exact bool) {
	for _, name := range field {
		next := o.children[name]
		if next == nil {
			return o, false
		}
		o = next
	}
	return o, true
}

// Undecodable reports whether field failed to decode, or may be missing only because a section
// or file around it did. Load has reported that, so a later check need say nothing about it.
func (c *NodeConfig) Undecodable(field Field) bool {
	at, inBroken := &c.origins, false
	for _, name := range field {
		inBroken = inBroken || at.broken
		if at = at.children[name]; at == nil {
			return inBroken
		}
	}
	return at.broken
}

func (c *NodeConfig) anyUndecodable(fields ...Field) bool {
	return slices.ContainsFunc(fields, c.Undecodable)
}

// Where returns "file:line" of the layer that set field or its nearest parent, or "" if unknown.
func (c *NodeConfig) Where(field Field) string {
	at, _ := c.origins.nearest(field)
	if at == &c.origins {
		return ""
	}
	return position(at.file, at.line)
}

// Errorf returns an error about field, placed where it was set.
func (c *NodeConfig) Errorf(field Field, format string, args ...any) Finding {
	return c.finding(SeverityError, field, fmt.Sprintf(format, args...))
}

// Warnf returns a warning about field, placed where it was set.
func (c *NodeConfig) Warnf(field Field, format string, args ...any) Finding {
	return c.finding(SeverityWarning, field, fmt.Sprintf(format, args...))
}

func (c *NodeConfig) finding(severity Severity, field Field, message string) Finding {
	at, exact := c.origins.nearest(field)
	name := field.String()
	if exact && at.alias != "" {
		name = at.alias
	}
	return Finding{
		Severity: severity, File: at.file, Line: at.line, Field: name, Message: message,
		followOn: c.Undecodable(field),
	}
}
