package config

import (
	"encoding"
	"encoding/json"
	"reflect"

	"github.com/google/jsonschema-go/jsonschema"
)

const durationPattern = `^(0|([0-9]*\.?[0-9]+(ns|us|µs|ms|s|m|h))*)$`

// Schema returns the JSON Schema of one NodeConfig layer. It requires no field, since another layer
// may supply it.
func Schema() ([]byte, error) {
	root := schemaOf(reflect.TypeFor[NodeConfig](), "", false)
	root.Schema, root.Title = "https://json-schema.org/draft/2020-12/schema", Kind
	root.Properties["apiVersion"].Enum = []any{APIVersion}
	root.Properties["kind"].Enum = []any{Kind}

	reference := &jsonschema.Schema{
		Type: "object", MinProperties: new(1), MaxProperties: new(1), AdditionalProperties: nothing(),
		Properties: map[string]*jsonschema.Schema{
			"file":     {Type: "string", MinLength: new(1), Description: "A path, relative to the config file."},
			"env":      {Type: "string", Pattern: envName.String(), Description: "An environment variable's name."},
			"keyVault": {Type: "string", Pattern: "^https://", Description: "A Key Vault secret's URL."},
		},
	}
	root.Defs = map[string]*jsonschema.Schema{"reference": reference}

	out, err := json.MarshalIndent(root, "", "  ")
	return append(out, '\n'), err
}

func nothing() *jsonschema.Schema { return &jsonschema.Schema{Not: &jsonschema.Schema{}} }

func orReference(s *jsonschema.Schema) *jsonschema.Schema {
	return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{s, {Ref: "#/$defs/reference"}}}
}

// orNull lets a layer remove the setting.
func orNull(s *jsonschema.Schema) *jsonschema.Schema {
	switch {
	case s.AnyOf != nil:
		orNull(s.AnyOf[0])
	case s.Type != "":
		s.Type, s.Types = "", []string{s.Type, "null"}
	case s.Types != nil:
		s.Types = append(s.Types, "null")
	}
	if s.Enum != nil {
		s.Enum = append(s.Enum, nil)
	}
	return s
}

// textSchema takes what YAML makes of unquoted text too, as Load does.
func textSchema(choices []string) *jsonschema.Schema {
	if choices == nil {
		return &jsonschema.Schema{Types: []string{"string", "number", "boolean"}}
	}
	s := &jsonschema.Schema{Type: "string"}
	for _, choice := range choices {
		s.Enum = append(s.Enum, choice)
	}
	s.Enum = append(s.Enum, "")
	return s
}

// schemaOf describes t. An open struct takes unknown fields.
func schemaOf(t reflect.Type, tag string, open bool) *jsonschema.Schema {
	switch {
	case t.Kind() == reflect.Pointer:
		return schemaOf(t.Elem(), tag, open)
	case t == anyType:
		return &jsonschema.Schema{}
	case t == valueType:
		return orReference(textSchema(nil))
	case t == durationType:
		return &jsonschema.Schema{Type: "string", Pattern: durationPattern}
	case t == objectType && tag == tagKubelet:
		return schemaOf(guideOf(tag), "", true)
	case t == reflect.TypeFor[map[string]CloudSetting]():
		return cloudConfigSchema()
	case parsesItself(t) || reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return textSchema(nil)
	}
	switch t.Kind() {
	case reflect.Struct:
		return structSchema(t, open)
	case reflect.Map:
		item := schemaOf(t.Elem(), tag, open)
		if tag != tagFlags {
			item = orNull(item)
		}
		return &jsonschema.Schema{Type: "object", AdditionalProperties: item}
	case reflect.Slice:
		return &jsonschema.Schema{Type: "array", Items: schemaOf(t.Elem(), tag, open)}
	case reflect.String:
		return textSchema(choicesOf(t))
	case reflect.Bool:
		return &jsonschema.Schema{Type: "boolean"}
	case reflect.Float32, reflect.Float64:
		return &jsonschema.Schema{Type: "number"}
	default:
		return &jsonschema.Schema{Type: "integer"}
	}
}

func structSchema(t reflect.Type, open bool) *jsonschema.Schema {
	fields := membersOf(t)
	s := &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{}, PropertyOrder: fields.names()}
	if !open {
		s.AdditionalProperties = nothing()
	}
	for _, m := range fields {
		s.Properties[m.name] = orNull(schemaOf(m.typ, m.tag, open))
		s.Properties[m.name].Description = m.doc
	}
	return s
}

func cloudConfigSchema() *jsonschema.Schema {
	s := &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{}}
	for _, name := range append(cloudKeyNames(), aksEngineSpellings...) {
		key, _ := LookupCloudKey(name)
		item := &jsonschema.Schema{Type: string(key.Type)}
		if key.Type == CloudString {
			item = textSchema(cloudChoices[name])
		}
		s.Properties[name] = orReference(orNull(item))
	}
	return s
}
