package decode

import (
	"encoding/json"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/internal/document"
	"azure-node-agent/agent/config/internal/scalar"
	"azure-node-agent/agent/config/internal/shape"
)

// passThrough returns n as a JSON value of the shape that guide has, merged over earlier.
// Whole numbers are int64. It returns nil for a node that does not fit.
func (d *decoder) passThrough(n *yaml.Node, earlier any, guide reflect.Type, at document.Place) any {
	for guide.Kind() == reflect.Pointer {
		guide = guide.Elem()
	}
	if shape.ParsesItself(guide) {
		return d.selfParsed(n, guide, at)
	}
	kind := n.Kind
	if guide != shape.Any {
		kind = nodeKind(guide)
	}
	switch {
	case !d.Expect(n, kind, at):
		return nil
	case kind == yaml.MappingNode:
		return d.passMapping(n, earlier, guide, at)
	case kind == yaml.SequenceNode:
		at.Origin.Children = nil
		list := make([]any, len(n.Content))
		for i, item := range n.Content {
			list[i] = d.passThrough(document.Target(item), nil, elementGuide(guide), d.Item(at, i, item))
		}
		return list
	case guide == shape.Any:
		return untypedScalar(n)
	}
	return d.scalar(n.Value, guide, at)
}

func elementGuide(guide reflect.Type) reflect.Type {
	if guide == shape.Any {
		return guide
	}
	return guide.Elem()
}

func (d *decoder) passMapping(n *yaml.Node, earlier any, guide reflect.Type, at document.Place) map[string]any {
	object, _ := earlier.(map[string]any)
	if object == nil {
		object = map[string]any{}
	}
	for e := range d.Entries(n, at, document.AsTyped) {
		switch itemGuide := d.entryGuide(e, guide, at); {
		case itemGuide == nil:
		case e.Removes():
			delete(object, e.Name)
			delete(at.Origin.Children, e.Name)
		case !document.IsBare(e.Value):
			if item := d.passThrough(e.Value, object[e.Name], itemGuide, d.Key(at, e.Name, e.Key)); item != nil {
				object[e.Name] = item
			}
		case guide.Kind() != reflect.Struct:
			d.Fail(d.Key(at.Aside(), config.SafeName(e.Name), e.Key), noValue)
		}
	}
	return object
}

// entryGuide returns the type of an entry, or nil for one that is refused.
func (d *decoder) entryGuide(e document.Entry, guide reflect.Type, at document.Place) reflect.Type {
	if guide.Kind() != reflect.Struct {
		return elementGuide(guide)
	}
	if m, known := shape.Find(guide, e.Name); known {
		d.AfterSecret = false
		return m.Type
	}
	names := shape.Names(guide)
	if config.Suggest(e.Name, names) != "" || config.SafeName(e.Name) != e.Name || document.IsBare(e.Value) {
		d.Unknown(e, at, names)
		return nil
	}
	d.Warn(d.Key(at.Aside(), e.Name, e.Key),
		"is not a field of %s that this agent knows; it is passed on as it is", guide.Name())
	return shape.Any
}

// selfParsed returns the scalar in the first form, as typed or as text, that guide takes.
func (d *decoder) selfParsed(n *yaml.Node, guide reflect.Type, at document.Place) any {
	if !d.Expect(n, yaml.ScalarNode, at) {
		return nil
	}
	for _, form := range []any{untypedScalar(n), n.Value} {
		if encoded, err := json.Marshal(form); err == nil && json.Unmarshal(encoded, reflect.New(guide).Interface()) == nil {
			return form
		}
	}
	switch name := guide.Name(); {
	case strings.HasSuffix(name, "Duration"):
		d.Fail(at, "must be a duration with a unit, such as 90s or 5m")
	case strings.HasPrefix(name, "Quantity"):
		d.Fail(at, "must be a quantity, such as 512Mi")
	default:
		d.Fail(at, "must be a valid %s", name)
	}
	return nil
}

// untypedScalar is for a value with no known type. What JSON could not spell the same way, such as
// 0123 or a date, stays text, and a number that is no int64 keeps its spelling as a json.Number.
func untypedScalar(n *yaml.Node) any {
	switch tag := n.ShortTag(); {
	case tag == "!!bool":
		b, _ := scalar.Bool(n.Value)
		return b
	case (tag == "!!int" || tag == "!!float") && json.Valid([]byte(n.Value)):
		if whole, err := strconv.ParseInt(n.Value, 10, 64); err == nil {
			return whole
		}
		return json.Number(n.Value)
	}
	return n.Value
}
