// Package schema describes NodeConfig as a JSON Schema.
package schema

import (
	"cmp"
	"encoding/json"
	"reflect"

	"github.com/google/jsonschema-go/jsonschema"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/internal/shape"
)

const durationPattern = `^(0|([0-9]*\.?[0-9]+(ns|us|µs|ms|s|m|h))*)$`

// JSON returns the JSON Schema of one NodeConfig layer. It requires no field, since another layer
// may supply it.
func JSON() ([]byte, error) {
	root := schemaOf(reflect.TypeFor[config.NodeConfig](), "")
	root.Schema, root.Title = "https://json-schema.org/draft/2020-12/schema", config.Kind
	root.Properties["apiVersion"].Enum = []any{config.APIVersion}
	root.Properties["kind"].Enum = []any{config.Kind}

	reference := &jsonschema.Schema{
		Type: "object", MinProperties: new(1), MaxProperties: new(1), AdditionalProperties: nothing(),
		Properties: map[string]*jsonschema.Schema{
			"file":     {Type: "string", MinLength: new(1), Description: "A path, relative to the config file."},
			"env":      {Type: "string", Pattern: config.EnvName.String(), Description: "An environment variable's name."},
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

// schemaOf describes t, in a field with that tag.
func schemaOf(t reflect.Type, tag shape.Tag) *jsonschema.Schema {
	switch {
	case t.Kind() == reflect.Pointer:
		return schemaOf(t.Elem(), tag)
	case t == shape.Any:
		return &jsonschema.Schema{}
	case t == reflect.TypeFor[config.Value]():
		return orReference(textSchema(nil))
	case t == reflect.TypeFor[config.Duration]():
		return &jsonschema.Schema{Type: "string", Pattern: durationPattern}
	case t == reflect.TypeFor[map[string]config.CloudSetting]():
		return cloudConfigSchema()
	case shape.ParsesItself(t):
		return textSchema(nil)
	}
	switch t.Kind() {
	case reflect.Struct:
		return structSchema(t, tag)
	case reflect.Map:
		item := schemaOf(t.Elem(), tag)
		if tag != shape.Flags {
			item = orNull(item)
		}
		return &jsonschema.Schema{Type: "object", AdditionalProperties: item}
	case reflect.Slice:
		return &jsonschema.Schema{Type: "array", Items: schemaOf(t.Elem(), tag)}
	case reflect.String:
		return textSchema(shape.Choices(t))
	case reflect.Bool:
		return &jsonschema.Schema{Type: "boolean"}
	case reflect.Float32, reflect.Float64:
		return &jsonschema.Schema{Type: "number"}
	default:
		return &jsonschema.Schema{Type: "integer"}
	}
}

func structSchema(t reflect.Type, tag shape.Tag) *jsonschema.Schema {
	s := &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{}, PropertyOrder: shape.Names(t)}
	// A newer kubelet may have more fields.
	if tag != shape.Kubelet {
		s.AdditionalProperties = nothing()
	}
	for _, m := range shape.Members(t) {
		s.Properties[m.Name] = orNull(schemaOf(m.Guide(), cmp.Or(m.Tag, tag)))
		s.Properties[m.Name].Description = m.Doc
	}
	return s
}

func cloudConfigSchema() *jsonschema.Schema {
	s := &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{}}
	for _, name := range config.CloudKeyNames() {
		key, _ := config.LookupCloudKey(name)
		item := &jsonschema.Schema{Type: string(key.Type)}
		if key.Type == config.CloudString {
			item = textSchema(key.Choices())
		}
		s.Properties[name] = orReference(orNull(item))
	}
	return s
}
