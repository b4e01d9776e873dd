package config

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"

	"go.yaml.in/yaml/v3"
	kubeletconfig "k8s.io/kubelet/config/v1beta1"
)

var (
	anyType           = reflect.TypeFor[any]()
	kubeletConfigType = reflect.TypeFor[kubeletconfig.KubeletConfiguration]()
)

// guideOf returns the type that says how to read a map[string]any with that config tag.
func guideOf(tag string) reflect.Type {
	if tag == tagKubelet {
		return kubeletConfigType
	}
	return objectType
}

// parsesItself reports whether t has a JSON form of its own, as durations and quantities do.
func parsesItself(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
}

func (d *decoder) decodeObject(n *yaml.Node, v reflect.Value, at place) {
	if object, ok := d.passThrough(n, v.Interface(), guideOf(at.tag), at).(map[string]any); ok {
		v.Set(reflect.ValueOf(object))
	}
}

// passThrough returns n as a JSON value of the shape that guide has, merged over earlier.
// Whole numbers are int64. It returns nil for a node that does not fit.
func (d *decoder) passThrough(n *yaml.Node, earlier any, guide reflect.Type, at place) any {
	for guide.Kind() == reflect.Pointer {
		guide = guide.Elem()
	}
	untyped := guide == anyType
	switch kind := guide.Kind(); {
	case parsesItself(guide):
		return d.selfParsed(n, guide, at)
	case kind == reflect.Struct || kind == reflect.Map || untyped && n.Kind == yaml.MappingNode:
		if !d.expect(n, yaml.MappingNode, at) {
			return nil
		}
		return d.passMapping(n, earlier, guide, at)
	case kind == reflect.Slice || untyped && n.Kind == yaml.SequenceNode:
		if !d.expect(n, yaml.SequenceNode, at) {
			return nil
		}
		if !untyped {
			guide = guide.Elem()
		}
		at.origin.children = nil
		list := make([]any, len(n.Content))
		for i, item := range n.Content {
			list[i] = d.passThrough(target(item), nil, guide, d.enter(at, strconv.Itoa(i), item))
		}
		return list
	case !d.expect(n, yaml.ScalarNode, at):
		return nil
	case untyped:
		return untypedScalar(n)
	}
	return d.typedScalar(n, guide, at)
}

func (d *decoder) passMapping(n *yaml.Node, earlier any, guide reflect.Type, at place) map[string]any {
	object, _ := earlier.(map[string]any)
	if object == nil {
		object = map[string]any{}
	}
	for _, e := range d.entries(n, at, asTyped) {
		itemGuide, ok := d.itemGuide(e, n, guide, at)
		switch {
		case !ok:
		case e.removes():
			delete(object, e.name)
			delete(at.origin.children, e.name)
		case isBare(e.value) && guide.Kind() == reflect.Struct:
		case isBare(e.value):
			d.fail(d.aside(at, safeName(e.name), e.key), `has no value; write "" for an empty one, or null to remove it`)
		default:
			if item := d.passThrough(e.value, object[e.name], itemGuide, d.enter(at, e.name, e.key)); item != nil {
				object[e.name] = item
			}
		}
	}
	return object
}

// itemGuide returns the type of an entry, or false for one that is refused.
func (d *decoder) itemGuide(e entry, mapping *yaml.Node, guide reflect.Type, at place) (reflect.Type, bool) {
	if guide.Kind() == reflect.Map {
		return guide.Elem(), true
	}
	if guide == anyType {
		return anyType, true
	}
	fields := membersOf(guide)
	if m, known := fields.find(e.name); known {
		return m.typ, true
	}
	if Suggest(e.name, fields.names()) != "" || safeName(e.name) != e.name || isBare(e.value) {
		d.unknown(e, mapping, at, fields.names())
		return nil, false
	}
	d.report(SeverityWarning, d.aside(at, e.name, e.key), "is not a field of %s that this agent knows; it is passed on as it is", guide.Name())
	return anyType, true
}

func (d *decoder) typedScalar(n *yaml.Node, guide reflect.Type, at place) any {
	if guide.Kind() == reflect.String {
		return n.Value
	}
	v := reflect.New(guide).Elem()
	switch {
	case !d.failOn(at, d.setScalar(n.Value, v, "")):
		return nil
	case v.CanInt():
		return v.Int()
	case v.CanUint():
		whole, _ := parseInt(n.Value)
		return whole
	case v.CanFloat():
		return v.Float()
	}
	return v.Bool()
}

// selfParsed returns the scalar in the first form, as typed or as text, that guide takes.
func (d *decoder) selfParsed(n *yaml.Node, guide reflect.Type, at place) any {
	if !d.expect(n, yaml.ScalarNode, at) {
		return nil
	}
	for _, form := range []any{untypedScalar(n), n.Value} {
		if encoded, err := json.Marshal(form); err == nil && json.Unmarshal(encoded, reflect.New(guide).Interface()) == nil {
			return form
		}
	}
	example, ok := map[string]string{
		"Duration":           "a duration with a unit, such as 90s or 5m",
		"TimeOrMetaDuration": "a duration with a unit, such as 90s or 5m",
		"Quantity":           "a quantity, such as 512Mi",
		"QuantityValue":      "a quantity, such as 512Mi",
	}[guide.Name()]
	if !ok {
		example = fmt.Sprintf("a valid %s", guide.Name())
	}
	d.fail(at, "must be %s", example)
	return nil
}

// untypedScalar is for a value with no known type. What JSON could not spell the same way, such as
// 0123 or a date, stays text, and a number that is no int64 keeps its spelling as a json.Number.
func untypedScalar(n *yaml.Node) any {
	switch tag := n.ShortTag(); {
	case tag == boolTag:
		b, _ := parseBool(n.Value)
		return b
	case (tag == intTag || tag == floatTag) && jsonNumber.MatchString(n.Value):
		if whole, err := strconv.ParseInt(n.Value, 10, 64); err == nil {
			return whole
		}
		return json.Number(n.Value)
	}
	return n.Value
}
