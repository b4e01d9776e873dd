package decode

import (
	"cmp"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/internal/document"
	"azure-node-agent/agent/config/internal/shape"
)

// decode returns n laid over earlier: maps merge, and all else is replaced. The result is shaped like t, but made of
// map[string]any, []any and single values. It is nil for a node that does not fit.
func (d *decoder) decode(n *yaml.Node, earlier any, t reflect.Type, at document.Place) any {
	switch {
	case t.Kind() == reflect.Pointer:
		return d.decode(n, earlier, t.Elem(), at)
	case t == shape.Any && n.Kind == yaml.MappingNode:
		return d.decode(n, earlier, shape.Object, at)
	case t == shape.Any && n.Kind == yaml.SequenceNode:
		return d.decode(n, earlier, reflect.TypeFor[[]any](), at)
	case t == reflect.TypeFor[config.Value]():
		return d.value(n, at)
	case !d.Expect(n, nodeKind(t), at):
		return nil
	case t == reflect.TypeFor[map[string]config.CloudSetting]():
		return d.cloudConfig(n, mapOf[config.CloudSetting](earlier), at)
	case n.Kind == yaml.MappingNode:
		return d.mapping(n, mapOf[any](earlier), t, at)
	case n.Kind == yaml.SequenceNode:
		at.Origin.Children = nil
		list := make([]any, len(n.Content))
		for i, item := range n.Content {
			list[i] = d.decode(document.Target(item), nil, t.Elem(), d.Item(at, i, item))
		}
		return list
	}
	return d.scalar(n, t, at)
}

// mapOf returns what earlier layers gave, or else a new map.
func mapOf[V any](earlier any) map[string]V {
	if m, ok := earlier.(map[string]V); ok {
		return m
	}
	return map[string]V{}
}

// nodeKind says how a document gives a value of type t.
func nodeKind(t reflect.Type) yaml.Kind {
	switch kind := t.Kind(); {
	case shape.ParsesItself(t):
	case kind == reflect.Struct || kind == reflect.Map:
		return yaml.MappingNode
	case kind == reflect.Slice:
		return yaml.SequenceNode
	}
	return yaml.ScalarNode
}

// mapping lays n over object, which stands for a struct or a map of type t.
func (d *decoder) mapping(n *yaml.Node, object map[string]any, t reflect.Type, at document.Place) map[string]any {
	identity := document.AsTyped
	if at.Tag == shape.Flags {
		identity = document.FlagName
	}
	for e := range d.Entries(n, at, identity) {
		name, parent, enter := identity(e.Name), at, d.Key
		var item reflect.Type
		if t.Kind() == reflect.Map {
			item = d.entryType(e, name, t, at)
		} else if m, known := shape.Find(t, name); known {
			item, enter, d.AfterSecret = m.Guide(), d.Field, false
			parent.Tag = cmp.Or(m.Tag, at.Tag)
		} else {
			item = d.unknownFieldType(e, t, at)
		}
		switch {
		case item == nil:
		case e.Removes():
			delete(object, name)
			delete(at.Origin.Children, name)
		case !document.IsBare(e.Value):
			here := enter(parent, name, e.Key)
			value := d.decode(e.Value, object[name], item, here)
			// A map keeps no broken entry: its key may be a piece of a secret, and a view would show it.
			if value != nil && (t.Kind() == reflect.Struct || !here.Origin.Broken) {
				object[name] = value
			}
		}
		d.noteSecret(e, parent.Tag)
	}
	return object
}

// entryType returns the type of a map's entry, or nil for one that is refused.
func (d *decoder) entryType(e document.Entry, name string, t reflect.Type, at document.Place) reflect.Type {
	isBare, safeName := document.IsBare(e.Value), config.SafeName(name)
	// Among secrets, what is not a name with a value may be a secret itself.
	d.AfterSecret = d.AfterSecret || at.Tag == shape.Secret && (isBare || !config.EnvName.MatchString(name))
	switch {
	case d.AfterSecret && d.Stray(e, at):
	case at.Tag == shape.Flags && safeName != name:
		d.Fail(d.Key(at.Aside(), safeName, e.Key), `is not a flag's name; write the flag as "--name": "value"`)
	case at.Tag == shape.Flags && document.IsNull(e.Value):
		d.Fail(d.Key(at, name, e.Key), `has no value; write "" for an empty one, or "true" for a switch`)
	case isBare:
		d.Fail(d.Key(at.Aside(), safeName, e.Key), `has no value; write "" for an empty one, or null to remove it`)
	default:
		return t.Elem()
	}
	return nil
}

// unknownFieldType refuses the field and returns nil, unless it may be one that a newer kubelet has.
func (d *decoder) unknownFieldType(e document.Entry, t reflect.Type, at document.Place) reflect.Type {
	names := shape.Names(t)
	isSlip := config.Suggest(e.Name, names) != "" || config.SafeName(e.Name) != e.Name || document.IsBare(e.Value)
	if at.Tag != shape.Kubelet && !isSlip && !d.AfterSecret {
		// A name that many sections have, such as timeout, tells nothing of where it belongs.
		if homes := shape.PathsTo(reflect.TypeFor[config.NodeConfig](), e.Name); len(homes) == 1 || len(homes) == 2 {
			d.Fail(d.Key(at.Aside(), e.Name, e.Key), "unknown field; did you mean %s?", strings.Join(homes, " or "))
			return nil
		}
	}
	if at.Tag != shape.Kubelet || isSlip {
		d.Unknown(e, at, names)
		return nil
	}
	d.Warn(d.Key(at.Aside(), e.Name, e.Key),
		"is not a field of %s that this agent knows; it is passed on as it is", t.Name())
	return shape.Any
}

// noteSecret withholds the keys that follow e, if it is a field that gives a secret in place.
func (d *decoder) noteSecret(e document.Entry, tag shape.Tag) {
	d.AfterSecret = d.AfterSecret || (tag == shape.Secret || tag == shape.URL) && !isReference(e.Value)
}

// fill sets v to what decode returned for its type.
func fill(v reflect.Value, decoded any) {
	switch t, given := v.Type(), reflect.ValueOf(decoded); {
	case decoded == nil:
	case given.CanConvert(t):
		v.Set(given.Convert(t))
	case t.Kind() == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		fill(v.Elem(), decoded)
	case t.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(t, given.Len(), given.Len()))
		for i, item := range decoded.([]any) {
			fill(v.Index(i), item)
		}
	case t.Kind() == reflect.Map:
		v.Set(reflect.MakeMap(t))
		for name, item := range decoded.(map[string]any) {
			entry := reflect.New(t.Elem()).Elem()
			fill(entry, item)
			v.SetMapIndex(reflect.ValueOf(name), entry)
		}
	default:
		for _, m := range shape.Members(t) {
			fill(v.FieldByIndex(m.Index), decoded.(map[string]any)[m.Name])
		}
	}
}
