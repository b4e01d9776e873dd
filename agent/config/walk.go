package config

import (
	"reflect"

	"azure-node-agent/agent/config/internal/shape"
)

// setting is a section, a field, or an item of a list or map.
type setting struct {
	// Value is addressable, but for a map's entry it is a copy.
	reflect.Value
	field Field
	tag   shape.Tag
	form  string
}

// walk visits c and all that is in it, parents first. It goes into a setting if visit returns true.
func (c *NodeConfig) walk(visit func(setting) bool) {
	setting{Value: reflect.ValueOf(c).Elem()}.walk(visit)
}

func (s setting) walk(visit func(setting) bool) {
	switch {
	case !visit(s) || s.Type() == shape.Object:
	case s.Type() == reflect.TypeFor[CloudSetting]():
		key, _ := LookupCloudKey(s.field[len(s.field)-1])
		visit(setting{s.FieldByName("Value"), s.field, key.Tag(), ""})
	case s.Kind() == reflect.Pointer && !s.IsNil():
		setting{s.Elem(), s.field, s.tag, s.form}.walk(visit)
	case s.Kind() == reflect.Struct:
		for _, m := range shape.Members(s.Type()) {
			setting{s.FieldByIndex(m.Index), s.field.Child(m.Name), m.Tag, m.Form}.walk(visit)
		}
	case s.Kind() == reflect.Slice:
		for i := range s.Len() {
			setting{s.Index(i), s.field.Index(i), s.tag, ""}.walk(visit)
		}
	case s.Kind() == reflect.Map:
		for _, key := range shape.SortedKeys(s.Value) {
			entry := reflect.New(s.Type().Elem()).Elem()
			entry.Set(s.MapIndex(key))
			setting{entry, s.field.Child(key.String()), s.tag, ""}.walk(visit)
		}
	}
}

// Reference is a Value that the config sets.
type Reference struct {
	Field Field
	Value Value

	tag shape.Tag
}

// IsSecret reports whether this content would be a secret in the reference's field.
func (r Reference) IsSecret(content string) bool { return content != "" && isSecret(r.tag, content) }

// References lists every Value that is set, inline ones too, in a stable order.
func (c *NodeConfig) References() (found []Reference) {
	c.walk(func(s setting) bool {
		if value, ok := s.Addr().Interface().(*Value); ok && value.IsSet() {
			found = append(found, Reference{s.field, *value, s.tag})
		}
		return true
	})
	return found
}

// CheckFileReferences warns of each {file} that cannot be read and that files does not write. It is no
// error, because the file may be only in the node's image.
func (c *NodeConfig) CheckFileReferences(read func(path string) ([]byte, error)) (found Findings) {
	written := map[string]bool{}
	for _, file := range c.Files {
		written[file.Path] = true
	}
	for _, r := range c.References() {
		if r.Value.File == "" || written[r.Value.File] {
			continue
		}
		if _, err := (Resolver{ReadFile: read}).file(r.Value); err != nil {
			found = append(found, c.Warnf(r.Field, "%v; a run that needs it fails unless the node has it", err))
		}
	}
	return found
}

// PathReferences lists the files that are named by a plain path, as a discovery file is.
func (c *NodeConfig) PathReferences() (found []Reference) {
	c.walk(func(s setting) bool {
		if s.tag == shape.Path && s.Kind() == reflect.String && IsAbsolute(s.String()) {
			found = append(found, Reference{Field: s.field, Value: Value{File: s.String()}})
		}
		return true
	})
	return found
}

// ReferencedFiles lists every file that c refers to, in a stable order.
func (c *NodeConfig) ReferencedFiles() (paths []string) {
	for _, r := range append(c.References(), c.PathReferences()...) {
		if r.Value.File != "" {
			paths = append(paths, r.Value.File)
		}
	}
	return paths
}
