package config

import "fmt"

// Origin is a tree, shaped like the config, of where each setting came from. Decoding fills it in.
type Origin struct {
	File string
	Line int
	// Alias is what findings call the field, when its file has another format or its key is withheld.
	Alias string
	// Withheld marks a key that may be a piece of a secret.
	Withheld bool
	// Exposed marks a setting from user data, which any process on the VM can read.
	Exposed bool
	// Broken marks a setting that failed to decode and has been reported.
	Broken bool
	// Incomplete marks the root of a config that is only for showing.
	Incomplete bool
	Children   map[string]*Origin
}

// Origin returns the root of the tree.
func (c *NodeConfig) Origin() *Origin { return &c.origin }

// Child returns the origin of a setting in o, making it if need be.
func (o *Origin) Child(name string) *Origin {
	if o.Children == nil {
		o.Children = map[string]*Origin{}
	}
	if o.Children[name] == nil {
		o.Children[name] = &Origin{File: o.File, Line: o.Line}
	}
	return o.Children[name]
}

// nearest returns the origin of field, or else of its nearest parent.
func (o *Origin) nearest(field Field) (at *Origin, exact bool) {
	for _, name := range field {
		next := o.Children[name]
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
	at, inBroken := &c.origin, false
	for _, name := range field {
		inBroken = inBroken || at.Broken
		if at = at.Children[name]; at == nil {
			return inBroken
		}
	}
	return at.Broken
}

// Where returns "file:line" of the layer that set field or its nearest parent, or "" if unknown.
func (c *NodeConfig) Where(field Field) string {
	at, _ := c.origin.nearest(field)
	if at == &c.origin {
		return ""
	}
	return position(at.File, at.Line)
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
	at, exact := c.origin.nearest(field)
	name := field.String()
	if (exact || at.Withheld) && at.Alias != "" {
		name = at.Alias
	}
	return Finding{
		Severity: severity, File: at.File, Line: at.Line, Field: name, Message: message,
		followOn: c.Undecodable(field),
	}
}
