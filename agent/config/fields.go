package config

import (
	"reflect"
	"slices"
	"strings"
	"sync"
)

// What a section's types may implement. The loader finds these wherever the type is used.
type (
	// enum is a string type with a fixed set of values.
	enum interface{ choices() []string }
	// defaulter fills in a section after the last layer, and before any validator runs.
	defaulter interface{ setDefaults() }
	// validator checks a section, which is at the given field of c.
	validator interface {
		validate(c *NodeConfig, at Field) Findings
	}
)

var (
	valueType        = reflect.TypeFor[Value]()
	durationType     = reflect.TypeFor[Duration]()
	cloudSettingType = reflect.TypeFor[CloudSetting]()
	objectType       = reflect.TypeFor[map[string]any]()
)

// choicesOf returns the values of an enum, or nil for any other type.
func choicesOf(t reflect.Type) []string {
	if e, ok := reflect.Zero(t).Interface().(enum); ok && t.Kind() == reflect.String {
		return e.choices()
	}
	return nil
}

// member is a struct field as a document sees it.
type member struct {
	name  string
	index []int
	typ   reflect.Type
	tag   string
	doc   string
}

type members []member

var membersByType sync.Map

// membersOf lists a struct's fields that have JSON names, with those of embedded structs.
func membersOf(t reflect.Type) members {
	if cached, ok := membersByType.Load(t); ok {
		return cached.(members)
	}
	var found members
	for _, f := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if f.IsExported() && name != "" && name != "-" {
			found = append(found, member{name, f.Index, f.Type, f.Tag.Get("config"), f.Tag.Get("jsonschema")})
		}
	}
	membersByType.Store(t, found)
	return found
}

func (ms members) find(name string) (member, bool) {
	i := slices.IndexFunc(ms, func(m member) bool { return m.name == name })
	if i < 0 {
		return member{}, false
	}
	return ms[i], true
}

func (ms members) names() []string {
	names := make([]string, len(ms))
	for i, m := range ms {
		names[i] = m.name
	}
	return names
}

func sortedKeys(m reflect.Value) []reflect.Value {
	keys := m.MapKeys()
	slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
	return keys
}

// walk visits v and every section and Value in it, parents first. What visit gets is addressable,
// but for a map's entry it is a copy.
func walk(v reflect.Value, field Field, tag string, visit func(v reflect.Value, field Field, tag string)) {
	if v.Kind() == reflect.Pointer {
		if !v.IsNil() {
			walk(v.Elem(), field, tag, visit)
		}
		return
	}
	visit(v, field, tag)
	switch {
	case v.Type() == cloudSettingType:
		visit(v.FieldByName("Value"), field, cloudTag(field[len(field)-1]))
	case v.Kind() == reflect.Struct:
		for _, m := range membersOf(v.Type()) {
			walk(v.FieldByIndex(m.index), field.Child(m.name), m.tag, visit)
		}
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			walk(v.Index(i), field.Index(i), tag, visit)
		}
	case v.Kind() == reflect.Map && v.Type() != objectType:
		for _, key := range sortedKeys(v) {
			entry := reflect.New(v.Type().Elem()).Elem()
			entry.Set(v.MapIndex(key))
			walk(entry, field.Child(key.String()), tag, visit)
		}
	}
}
