package decode

import (
	"cmp"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/internal/document"
	"azure-node-agent/agent/config/internal/scalar"
	"azure-node-agent/agent/config/internal/shape"
	"azure-node-agent/agent/secret"
)

const noValue = `has no value; write "" for an empty one, or null to remove it`

// decode lays n over v: structs and maps merge, and all else is replaced.
func (d *decoder) decode(n *yaml.Node, v reflect.Value, at document.Place) {
	switch t := v.Type(); {
	case t == reflect.TypeFor[config.Value]():
		v.Set(reflect.ValueOf(d.value(n, at)))
	case t.Kind() == reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(t.Elem()))
		}
		d.decode(n, v.Elem(), at)
	case !d.Expect(n, nodeKind(t), at):
	case t == shape.Object:
		v.Set(reflect.ValueOf(d.passMapping(n, v.Interface(), at.Tag.Guide(), at)))
	case t.Kind() == reflect.Struct:
		d.decodeStruct(n, v, at)
	case t.Kind() == reflect.Map:
		if v.IsNil() {
			v.Set(reflect.MakeMap(t))
		}
		if settings, ok := v.Interface().(map[string]config.CloudSetting); ok {
			d.decodeCloudConfig(n, settings, at)
		} else {
			d.decodeMap(n, v, at)
		}
	case t.Kind() == reflect.Slice:
		at.Origin.Children = nil
		v.Set(reflect.MakeSlice(t, len(n.Content), len(n.Content)))
		for i, item := range n.Content {
			d.decode(document.Target(item), v.Index(i), d.Item(at, i, item))
		}
	default:
		if value := d.scalar(n.Value, t, at); value != nil {
			v.Set(reflect.ValueOf(value).Convert(t))
		}
	}
}

// nodeKind says how a document gives a value of type t.
func nodeKind(t reflect.Type) yaml.Kind {
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		return yaml.MappingNode
	case reflect.Slice:
		return yaml.SequenceNode
	}
	return yaml.ScalarNode
}

func (d *decoder) decodeStruct(n *yaml.Node, v reflect.Value, at document.Place) {
	for e := range d.Entries(n, at, document.AsTyped) {
		m, known := shape.Find(v.Type(), e.Name)
		d.AfterSecret = d.AfterSecret && !known
		switch at.Tag = m.Tag; {
		case !known:
			d.Unknown(e, at, shape.Names(v.Type()))
		case e.Removes():
			v.FieldByIndex(m.Index).SetZero()
			delete(at.Origin.Children, e.Name)
		case !document.IsBare(e.Value):
			d.decode(e.Value, v.FieldByIndex(m.Index), d.Field(at, e.Name, e.Key))
		}
		d.noteSecret(e, m.Tag)
	}
}

// noteSecret withholds the keys that follow e, if it is a field that gives a secret in place.
func (d *decoder) noteSecret(e document.Entry, tag shape.Tag) {
	d.AfterSecret = d.AfterSecret || (tag == shape.Secret || tag == shape.URL) && !isReference(e.Value)
}

func (d *decoder) decodeMap(n *yaml.Node, v reflect.Value, at document.Place) {
	identity := document.AsTyped
	if at.Tag == shape.Flags {
		identity = document.FlagName
	}
	for e := range d.Entries(n, at, identity) {
		name, isBare := identity(e.Name), document.IsBare(e.Value)
		key := reflect.ValueOf(name).Convert(v.Type().Key())
		// Among secrets, what is not a name with a value may be a secret itself.
		d.AfterSecret = d.AfterSecret || at.Tag == shape.Secret && (isBare || !config.EnvName.MatchString(name))
		switch {
		case d.AfterSecret && d.Stray(e, at):
		case at.Tag == shape.Flags && config.SafeName(name) != name:
			d.Fail(d.Key(at.Aside(), config.SafeName(name), e.Key), `is not a flag's name; write the flag as "--name": "value"`)
		case at.Tag == shape.Flags && document.IsNull(e.Value):
			d.Fail(d.Key(at, name, e.Key), `has no value; write "" for an empty one, or "true" for a switch`)
		case e.Removes():
			v.SetMapIndex(key, reflect.Value{})
			delete(at.Origin.Children, name)
		case isBare:
			d.Fail(d.Key(at.Aside(), config.SafeName(name), e.Key), noValue)
		default:
			item := reflect.New(v.Type().Elem()).Elem()
			if earlier := v.MapIndex(key); earlier.IsValid() {
				item.Set(earlier)
			}
			here := d.Key(at, name, e.Key)
			if d.decode(e.Value, item, here); !here.Origin.Broken {
				v.SetMapIndex(key, item)
			}
		}
		d.noteSecret(e, at.Tag)
	}
}

// scalar returns text as a value that converts to t, or nil if it does not fit. Whole numbers are int64.
func (d *decoder) scalar(text string, t reflect.Type, at document.Place) any {
	var value any = text
	var err error
	switch choices := shape.Choices(t); {
	case t == reflect.TypeFor[config.Duration]():
		value, err = scalar.Duration(cmp.Or(text, "0"))
	case t.Kind() == reflect.Bool:
		value, err = scalar.Bool(text)
	case reflect.Zero(t).CanFloat():
		value, err = scalar.Float(text)
	case t.Kind() != reflect.String:
		value, err = scalar.IntFor(t, text)
	case at.Tag == shape.Path:
		value, err = d.pathOrURL(text)
	case choices != nil && text != "":
		err = config.RequireOneOf(text, choices)
	}
	if !d.FailOn(at, err) {
		return nil
	}
	return value
}

func (d *decoder) pathOrURL(text string) (string, error) {
	if u, err := url.Parse(text); err == nil && u.Scheme == "file" {
		text = u.Path
	} else if strings.Contains(text, "://") {
		return text, nil
	}
	return d.Source.Abs(text)
}

var referenceKeys = []string{"file", "env", "keyVault"}

func isReference(n *yaml.Node) bool {
	return n.Kind == yaml.MappingNode && len(n.Content) == 2 && slices.Contains(referenceKeys, n.Content[0].Value)
}

const maskMessage = "is the mask that `agent config view` prints; put the real value back"

// value decodes a Value. Its findings quote nothing, since unquoted text can look like a map.
func (d *decoder) value(n *yaml.Node, at document.Place) config.Value {
	switch {
	case isReference(n):
		return d.reference(n.Content[0].Value, document.Target(n.Content[1]), at)
	case n.Kind != yaml.ScalarNode:
		hint := "; put quotes around text that starts with { or ["
		if len(n.Content) > 0 && config.Suggest(n.Content[0].Value, referenceKeys) != "" {
			if hint = ""; len(n.Content) == 2 {
				hint = config.DidYouMean(n.Content[0].Value, referenceKeys)
			}
		}
		d.Fail(at, "must be text, or exactly one of {file: PATH}, {env: NAME} and {keyVault: URL}%s", hint)
	case d.Expect(n, yaml.ScalarNode, at):
		if n.Value == secret.Mask {
			d.Fail(at, maskMessage)
		}
		config.Conceal(at.Tag, n.Value)
		return config.Literal(n.Value)
	}
	return config.Value{}
}

func (d *decoder) reference(key string, to *yaml.Node, at document.Place) config.Value {
	if !d.Expect(to, yaml.ScalarNode, at) {
		return config.Value{}
	}
	v, err := config.ParseReference(key, to.Value)
	if err == nil {
		v.File, err = d.Source.Abs(v.File)
	}
	if text, bound := d.variables[v.Env]; d.FailOn(at, err) && bound {
		config.Conceal(at.Tag, text)
		return config.BoundEnv(v.Env, text)
	}
	return v
}
