package config

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// decoder lays the documents of one source over a config, and gathers what is wrong with them.
type decoder struct {
	source Source
	// variables answer {env} references ahead of the process's environment.
	variables map[string]string
	// aliases names the keys that were converted from another format, as the user wrote them.
	aliases  map[*yaml.Node]string
	findings Findings
}

// place is where in the config a node goes.
type place struct {
	field  Field
	origin *origins
	tag    string
}

// enter moves to a child of at, and records that key sets it.
func (d *decoder) enter(at place, name string, key *yaml.Node) place {
	origin := at.origin.child(name)
	origin.file, origin.line, origin.exposed = d.source.Name, key.Line, d.source.exposed
	origin.alias = d.aliases[key]
	return place{field: at.field.Child(name), origin: origin, tag: at.tag}
}

// aside is enter for a key that sets nothing.
func (d *decoder) aside(at place, name string, key *yaml.Node) place {
	at.origin = &origins{}
	return d.enter(at, name, key)
}

func (d *decoder) report(severity Severity, at place, format string, args ...any) {
	name := at.origin.alias
	if name == "" {
		name = at.field.String()
	}
	d.findings = append(d.findings, Finding{
		Severity: severity, File: d.source.Name, Line: at.origin.line, Field: name, Message: fmt.Sprintf(format, args...),
	})
}

func (d *decoder) fail(at place, format string, args ...any) {
	at.origin.broken = true
	d.report(SeverityError, at, format, args...)
}

// failOn reports err, if there is one.
func (d *decoder) failOn(at place, err error) (ok bool) {
	if err != nil {
		d.fail(at, "%v", err)
	}
	return err == nil
}

var kindNames = map[yaml.Kind]string{yaml.ScalarNode: "a single value", yaml.MappingNode: "a map", yaml.SequenceNode: "a list"}

// expect checks that n is of that kind, and that YAML has not taken part of it for markup.
func (d *decoder) expect(n *yaml.Node, kind yaml.Kind, at place) bool {
	switch tag := n.ShortTag(); {
	case !strings.HasPrefix(tag, "!!") || n.Style&yaml.TaggedStyle != 0 && !plainTags[tag]:
		d.fail(at, "has a YAML tag; put quotes around text that starts with !")
	case isNull(n) && n.Anchor != "" && n.Value == "":
		d.fail(at, "has a YAML anchor and no value; put quotes around text that starts with &")
	case isNull(n):
		d.fail(at, "has no value")
	case n.Kind != kind:
		d.fail(at, "must be %s, not %s", kindNames[kind], kindNames[n.Kind])
	case !utf8.ValidString(n.Value):
		d.fail(at, "is not UTF-8 text")
	default:
		return true
	}
	return false
}

var plainTags = map[string]bool{strTag: true, nullTag: true, boolTag: true, intTag: true, floatTag: true, "!!map": true, "!!seq": true}

// entry is a key of a mapping and its value.
type entry struct {
	name       string
	key, value *yaml.Node
}

// removes reports whether the entry is an explicit null.
func (e entry) removes() bool { return isNull(e.value) && e.value.Value != "" }

// entries lists a mapping with its << keys merged in. Two keys with one identity are a duplicate.
func (d *decoder) entries(mapping *yaml.Node, at place, identity func(string) string) []entry {
	var own, merged []entry
	lines := map[string]int{}
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		key := target(mapping.Content[i])
		e := entry{name: key.Value, key: mapping.Content[i], value: target(mapping.Content[i+1])}
		first, duplicate := lines[identity(e.name)]
		switch {
		case key.Kind != yaml.ScalarNode:
			here := d.aside(at, "", e.key)
			here.field, at.origin.broken = at.field, true
			d.fail(here, "has a key that is not text; is a {{ template }} left unrendered?")
		case key.ShortTag() == mergeTag:
			merged = append(merged, d.mergedEntries(e, at, identity)...)
		case duplicate && first == 0:
			d.fail(d.aside(at, safeName(e.name), e.key), "is given twice; keep one")
		case duplicate:
			d.fail(d.aside(at, safeName(e.name), e.key), "is a duplicate of the key on line %d; keep one", first)
		default:
			lines[identity(e.name)] = e.key.Line
			own = append(own, e)
		}
	}
	for _, e := range merged {
		if _, overridden := lines[identity(e.name)]; !overridden {
			lines[identity(e.name)] = e.key.Line
			own = append(own, e)
		}
	}
	return own
}

func (d *decoder) mergedEntries(merge entry, at place, identity func(string) string) []entry {
	mappings := []*yaml.Node{merge.value}
	if merge.value.Kind == yaml.SequenceNode {
		mappings = merge.value.Content
	}
	var all []entry
	for _, mapping := range mappings {
		if d.expect(target(mapping), yaml.MappingNode, d.aside(at, merge.name, merge.key)) {
			all = append(all, d.entries(target(mapping), at, identity)...)
		}
	}
	return all
}

func asTyped(name string) string { return name }

// safeName shortens a key that has swallowed its value, as in "token:abc" or "token=abc".
func safeName(name string) string {
	if i := strings.IndexAny(name, ":= \t\n"); i >= 0 {
		name = name[:i+1] + "..."
	}
	if len(name) > 100 {
		name = strings.ToValidUTF8(name[:20], "") + "..."
	}
	return name
}

// stray reports an unknown key that is probably the tail of a value, as in {secret: ab,cd}.
// It does not name it.
func (d *decoder) stray(e entry, mapping *yaml.Node, at place) bool {
	if !isBare(e.value) || mapping.Style&yaml.FlowStyle == 0 {
		return false
	}
	here := d.aside(at, "", e.key)
	here.field, at.origin.broken = at.field, true
	d.fail(here, "has an unknown key with no value; inside { }, put a space after each colon, and quotes around text with a comma")
	return true
}

// unknown reports a key that its section does not have.
func (d *decoder) unknown(e entry, mapping *yaml.Node, at place, known []string) {
	if d.stray(e, mapping, at) {
		return
	}
	here := d.aside(at, safeName(e.name), e.key)
	meant := Suggest(e.name, known)
	if meant == "" {
		if len(known) > 16 {
			d.fail(here, "unknown field")
		} else {
			d.fail(here, "unknown field; the fields here are %s", strings.Join(known, ", "))
		}
		return
	}
	d.fail(here, "unknown field; did you mean %s?", meant)
	if at.origin.children[meant] == nil {
		at.origin.child(meant).broken = true
	}
}
