package document

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/internal/shape"
)

// Reader goes through the documents of one source in order, and gathers what is wrong with them.
type Reader struct {
	Source   Source
	Findings config.Findings
	// Aliases names the keys that were converted from another format, as the user wrote them.
	Aliases map[*yaml.Node]string
	// AfterSecret is set from a secret that is given in place until the next known field. YAML ends
	// unquoted text at a comma or a line break, so the keys in between may be the rest of that secret.
	AfterSecret bool
}

// Place is where in the config a node goes.
type Place struct {
	Field  config.Field
	Origin *config.Origin
	Tag    shape.Tag
}

func (p Place) name() string { return cmp.Or(p.Origin.Alias, p.Field.String()) }

// Aside returns the same place for keys that set nothing.
func (p Place) Aside() Place {
	origin := *cmp.Or(p.Origin, &config.Origin{})
	origin.Children = nil
	p.Origin = &origin
	return p
}

// enter moves to a child of at, and records that key sets it.
func (r *Reader) enter(at Place, name string, key *yaml.Node, withhold bool) Place {
	origin := at.Origin.Child(name)
	origin.File, origin.Line, origin.Exposed = r.Source.Name, key.Line, r.Source.Exposed
	origin.Alias, origin.Withheld = r.Aliases[key], withhold
	if withhold {
		origin.Alias = strings.TrimPrefix(at.name()+".(hidden)", ".")
	}
	return Place{Field: at.Field.Child(name), Origin: origin, Tag: at.Tag}
}

// Field moves to a child of at whose name the agent knows.
func (r *Reader) Field(at Place, name string, key *yaml.Node) Place {
	r.AfterSecret = false
	if at.Origin.Withheld {
		// What has a known field in it is no piece of a secret.
		at.Origin.Alias, at.Origin.Withheld = "", false
	}
	return r.enter(at, name, key, false)
}

// Key moves to a child of at whose name the user chose. After a secret, no finding quotes that name.
func (r *Reader) Key(at Place, name string, key *yaml.Node) Place {
	return r.enter(at, name, key, r.AfterSecret)
}

// Item moves to an item of the list at at.
func (r *Reader) Item(at Place, i int, item *yaml.Node) Place {
	return r.enter(at, strconv.Itoa(i), item, at.Origin.Withheld)
}

func (r *Reader) report(severity config.Severity, at Place, message string) {
	r.Findings = append(r.Findings, config.Finding{
		Severity: severity, File: r.Source.Name, Line: at.Origin.Line, Field: at.name(), Message: message,
	})
}

// Warn reports a warning.
func (r *Reader) Warn(at Place, format string, args ...any) {
	r.report(config.SeverityWarning, at, fmt.Sprintf(format, args...))
}

// Fail reports an error, which later checks of that field will not repeat.
func (r *Reader) Fail(at Place, format string, args ...any) {
	at.Origin.Broken = true
	r.report(config.SeverityError, at, fmt.Sprintf(format, args...))
}

// FailOn reports err, if there is one.
func (r *Reader) FailOn(at Place, err error) (ok bool) {
	if err != nil {
		r.Fail(at, "%v", err)
	}
	return err == nil
}

// Refuse reports what could not be read at all, with its line if that is known. Any field might have been in it.
func (r *Reader) Refuse(root Place, line int, message string) {
	root.Origin.Broken = true
	r.Fail(Place{Field: root.Field, Origin: &config.Origin{Line: line, Alias: root.Origin.Alias}}, "%s", message)
}

var (
	kindNames = map[yaml.Kind]string{
		yaml.ScalarNode: "a single value", yaml.MappingNode: "a map", yaml.SequenceNode: "a list",
	}
	plainTags = []string{"!!str", "!!null", "!!bool", "!!int", "!!float", "!!map", "!!seq"}
)

// Expect checks that n is of that kind, and that YAML has not taken part of it for markup.
func (r *Reader) Expect(n *yaml.Node, kind yaml.Kind, at Place) bool {
	switch tag := n.ShortTag(); {
	case !strings.HasPrefix(tag, "!!") || n.Style&yaml.TaggedStyle != 0 && !slices.Contains(plainTags, tag):
		r.Fail(at, "has a YAML tag; put quotes around text that starts with !")
	case IsNull(n) && n.Anchor != "" && n.Value == "":
		r.Fail(at, "has a YAML anchor and no value; put quotes around text that starts with &")
	case IsNull(n):
		r.Fail(at, "has no value")
	case n.Kind != kind:
		r.Fail(at, "must be %s, not %s", kindNames[kind], kindNames[n.Kind])
	case !utf8.ValidString(n.Value):
		r.Fail(at, "is not UTF-8 text")
	default:
		return true
	}
	return false
}
