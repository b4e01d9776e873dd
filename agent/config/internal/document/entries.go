package document

import (
	"iter"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/config"
)

// Entry is a key of a mapping and its value.
type Entry struct {
	Name       string
	Key, Value *yaml.Node
	// inBraces marks an entry of a { } map, where a comma ends a value.
	inBraces bool
}

// Removes reports whether the entry is an explicit null.
func (e Entry) Removes() bool { return IsNull(e.Value) && e.Value.Value != "" }

// AsTyped is the identity of a key that has one spelling.
func AsTyped(name string) string { return name }

// FlagName is the identity of a command-line flag. It treats _ as -, as Kubernetes programs do.
func FlagName(name string) string {
	return "--" + strings.TrimLeft(strings.ReplaceAll(name, "_", "-"), "-")
}

// Entries goes through a mapping, and then through what its << keys merge in. Two keys with one
// identity are a duplicate.
func (r *Reader) Entries(mapping *yaml.Node, at Place, identity func(string) string) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		var merged []*yaml.Node
		lines := map[string]int{}
		for pair := range slices.Chunk(mapping.Content, 2) {
			key := Target(pair[0])
			e := Entry{key.Value, pair[0], Target(pair[1]), mapping.Style&yaml.FlowStyle != 0}
			switch first, duplicate := lines[identity(e.Name)]; {
			case key.Kind != yaml.ScalarNode:
				r.Refuse(at, e.Key.Line, "has a key that is not text; is a {{ template }} left unrendered?")
			case key.ShortTag() == "!!merge" && e.Value.Kind == yaml.SequenceNode:
				merged = append(merged, e.Value.Content...)
			case key.ShortTag() == "!!merge":
				merged = append(merged, pair[1])
			case duplicate:
				r.duplicate(e, at, first)
			default:
				if lines[identity(e.Name)] = e.Key.Line; !yield(e) {
					return
				}
			}
		}
		for _, other := range merged {
			if !r.Expect(Target(other), yaml.MappingNode, r.Key(at.Aside(), "<<", other)) {
				continue
			}
			for e := range r.Entries(Target(other), at, identity) {
				_, overridden := lines[identity(e.Name)]
				if lines[identity(e.Name)] = e.Key.Line; !overridden && !yield(e) {
					return
				}
			}
		}
	}
}

func (r *Reader) duplicate(e Entry, at Place, firstLine int) {
	first := at.Origin.Children[e.Name]
	here := r.enter(at.Aside(), config.SafeName(e.Name), e.Key, r.AfterSecret && (first == nil || first.Withheld))
	if firstLine == 0 {
		r.Fail(here, "is given twice; keep one")
	} else {
		r.Fail(here, "is a duplicate of the key on line %d; keep one", firstLine)
	}
	// Its value is not read, so it may be a secret.
	r.AfterSecret = r.AfterSecret || e.inBraces
}

// Stray reports a key that is probably the tail of a value, as in {secret: ab,cd}. It does not name it.
func (r *Reader) Stray(e Entry, at Place) bool {
	if !IsBare(e.Value) || !e.inBraces {
		return false
	}
	r.Refuse(at, e.Key.Line, "has an unknown key with no value; "+
		"inside { }, put a space after each colon, and quotes around text with a comma")
	r.AfterSecret = true
	return true
}

// Unlisted returns the place for a finding about a key that is not among the known ones, and the one
// that it is a slip for, if any.
func (r *Reader) Unlisted(e Entry, at Place, known []string) (here Place, meant string) {
	name, meant := config.SafeName(e.Name), config.Suggest(e.Name, known)
	here = r.enter(at.Aside(), name, e.Key, r.AfterSecret && meant == "")
	// It may be a secret's field, misspelt.
	r.AfterSecret = r.AfterSecret || e.inBraces && (meant != "" || name != e.Name)
	return here, meant
}

// Unknown reports a key that its section does not have.
func (r *Reader) Unknown(e Entry, at Place, known []string) {
	if r.Stray(e, at) {
		return
	}
	switch here, meant := r.Unlisted(e, at, known); {
	case meant != "":
		r.Fail(here, "unknown field; did you mean %s?", meant)
		if at.Origin.Children[meant] == nil {
			at.Origin.Child(meant).Broken = true
		}
	case len(known) > 16:
		r.Fail(here, "unknown field")
	default:
		r.Fail(here, "unknown field; the fields here are %s", strings.Join(known, ", "))
	}
}
