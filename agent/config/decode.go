package config

import (
	"encoding"
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/secret"
)

// The config tags that change how a field is decoded.
const (
	// tagFlags is for a map of command-line flags, keyed by "--name".
	tagFlags = "flags"
	// tagKubelet is for a map[string]any that KubeletConfiguration gives types to.
	tagKubelet = "kubelet"
	// tagPath is for a URL, or a path that is relative to the config file.
	tagPath = "path"
)

// decode lays n over v: structs and maps merge, and all else is replaced.
func (d *decoder) decode(n *yaml.Node, v reflect.Value, at place) {
	t := v.Type()
	switch {
	case t == valueType:
		v.Set(reflect.ValueOf(d.value(n, at)))
	case t == objectType:
		d.decodeObject(n, v, at)
	case t == reflect.TypeFor[map[string]CloudSetting]():
		d.decodeCloudConfig(n, v, at)
	case t.Kind() == reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(t.Elem()))
		}
		d.decode(n, v.Elem(), at)
	case t.Kind() == reflect.Struct:
		d.decodeStruct(n, v, at)
	case t.Kind() == reflect.Map:
		d.decodeMap(n, v, at)
	case t.Kind() == reflect.Slice:
		d.decodeSlice(n, v, at)
	case d.expect(n, yaml.ScalarNode, at):
		d.failOn(at, d.setScalar(n.Value, v, at.tag))
	}
}

func (d *decoder) decodeStruct(n *yaml.Node, v reflect.Value, at place) {
	if !d.expect(n, yaml.MappingNode, at) {
		return
	}
	fields := membersOf(v.Type())
	for _, e := range d.entries(n, at, asTyped) {
		switch m, known := fields.find(e.name); {
		case !known:
			d.unknown(e, n, at, fields.names())
		case e.removes():
			v.FieldByIndex(m.index).SetZero()
			delete(at.origin.children, e.name)
		case !isBare(e.value):
			at.tag = m.tag
			d.decode(e.value, v.FieldByIndex(m.index), d.enter(at, e.name, e.key))
		}
	}
}

func flagName(name string) string { return "--" + strings.TrimLeft(name, "-") }

// flagIdentity treats _ as -, as Kubernetes programs do.
func flagIdentity(name string) string { return strings.ReplaceAll(flagName(name), "_", "-") }

func (d *decoder) decodeMap(n *yaml.Node, v reflect.Value, at place) {
	if !d.expect(n, yaml.MappingNode, at) {
		return
	}
	if v.IsNil() {
		v.Set(reflect.MakeMap(v.Type()))
	}
	identity := asTyped
	if at.tag == tagFlags {
		identity = flagIdentity
	}
	for _, e := range d.entries(n, at, identity) {
		name := identity(e.name)
		key := reflect.ValueOf(name).Convert(v.Type().Key())
		switch {
		case at.tag == tagFlags && safeName(name) != name:
			d.fail(d.aside(at, safeName(name), e.key), `is not a flag's name; write the flag as "--name": "value"`)
		case at.tag == tagFlags && (e.removes() || isBare(e.value)):
			d.fail(d.enter(at, name, e.key), `has no value; write "" for an empty one, or "true" for a switch`)
		case e.removes():
			v.SetMapIndex(key, reflect.Value{})
			delete(at.origin.children, name)
		case isBare(e.value):
			d.fail(d.aside(at, safeName(name), e.key), `has no value; write "" for an empty one, or null to remove it`)
		default:
			item := reflect.New(v.Type().Elem()).Elem()
			if earlier := v.MapIndex(key); earlier.IsValid() {
				item.Set(earlier)
			}
			here := d.enter(at, name, e.key)
			if d.decode(e.value, item, here); !here.origin.broken {
				v.SetMapIndex(key, item)
			}
		}
	}
}

func (d *decoder) decodeSlice(n *yaml.Node, v reflect.Value, at place) {
	if !d.expect(n, yaml.SequenceNode, at) {
		return
	}
	at.origin.children = nil
	v.Set(reflect.MakeSlice(v.Type(), len(n.Content), len(n.Content)))
	for i, item := range n.Content {
		d.decode(target(item), v.Index(i), d.enter(at, fmt.Sprint(i), item))
	}
}

func (d *decoder) setScalar(text string, v reflect.Value, tag string) error {
	if parser, ok := v.Addr().Interface().(encoding.TextUnmarshaler); ok {
		return parser.UnmarshalText([]byte(text))
	}
	switch {
	case text == "" && (v.Kind() == reflect.String || v.Type() == durationType):
		v.SetZero()
	case v.Type() == durationType:
		duration, err := parseDuration(text)
		v.SetInt(int64(duration))
		return err
	case v.Kind() == reflect.String && tag == tagPath:
		path, err := d.pathOrURL(text)
		v.SetString(path)
		return err
	case v.Kind() == reflect.String:
		if choices := choicesOf(v.Type()); choices != nil && !slices.Contains(choices, text) {
			return notOneOf(text, choices)
		}
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		b, err := parseBool(text)
		v.SetBool(b)
		return err
	case v.CanFloat():
		f, err := parseFloat(text)
		v.SetFloat(f)
		return err
	default:
		return setInteger(text, v)
	}
	return nil
}

func setInteger(text string, v reflect.Value) error {
	switch n, err := parseInt(text); {
	case err != nil:
		return err
	case v.CanInt() && !v.OverflowInt(n):
		v.SetInt(n)
	case v.CanUint() && n >= 0 && !v.OverflowUint(uint64(n)):
		v.SetUint(uint64(n))
	default:
		return fmt.Errorf("is out of range for a field of type %s", v.Kind())
	}
	return nil
}

func notOneOf(text string, choices []string) error {
	return fmt.Errorf("must be one of %s%s", strings.Join(choices, ", "), didYouMean(text, choices))
}

func (d *decoder) pathOrURL(text string) (string, error) {
	if u, err := url.Parse(text); err == nil && u.Scheme == "file" {
		text = u.Path
	} else if strings.Contains(text, "://") {
		return text, nil
	}
	return d.source.abs(text)
}

var referenceKeys = []string{"file", "env", "keyVault"}

const maskMessage = "is the mask that `agent config view` prints; put the real value back"

// value decodes a Value. Its findings quote nothing, since unquoted text can look like a map.
func (d *decoder) value(n *yaml.Node, at place) Value {
	if n.Kind == yaml.ScalarNode {
		if !d.expect(n, yaml.ScalarNode, at) {
			return Value{}
		}
		if n.Value == secret.Mask {
			d.fail(at, maskMessage)
		}
		conceal(at.tag, n.Value)
		return Literal(n.Value)
	}
	if n.Kind != yaml.MappingNode || len(n.Content) != 2 || !slices.Contains(referenceKeys, n.Content[0].Value) {
		hint := "; put quotes around text that starts with { or ["
		if len(n.Content) > 0 && Suggest(n.Content[0].Value, referenceKeys) != "" {
			if hint = ""; len(n.Content) == 2 {
				hint = didYouMean(n.Content[0].Value, referenceKeys)
			}
		}
		d.fail(at, "must be text, or exactly one of {file: PATH}, {env: NAME} and {keyVault: URL}%s", hint)
		return Value{}
	}
	if to := target(n.Content[1]); d.expect(to, yaml.ScalarNode, at) {
		return d.reference(n.Content[0].Value, to.Value, at)
	}
	return Value{}
}

func (d *decoder) reference(key, to string, at place) Value {
	switch {
	case to == "":
		d.fail(at, "has an empty {%s} reference", key)
	case key == "file" && (strings.ContainsAny(to, "\n\x00") || holdsPrivateKey(to)):
		d.fail(at, "{file} takes a path; give content in place of the whole {file: ...}")
	case key == "file":
		path, err := d.source.abs(to)
		d.failOn(at, err)
		return Value{File: path}
	case key == "env" && !envName.MatchString(to):
		d.fail(at, "{env} takes a variable's name, such as CLIENT_SECRET, with no $")
	case key == "env":
		if text, ok := d.variables[to]; ok {
			conceal(at.tag, text)
			return Value{Env: to, bound: &text}
		}
		return Value{Env: to}
	case !keyVaultURL.MatchString(to):
		d.fail(at, "{keyVault} takes a secret's URL, such as https://VAULT.vault.azure.net/secrets/NAME, with or without a version")
	default:
		return Value{KeyVault: to}
	}
	return Value{}
}
