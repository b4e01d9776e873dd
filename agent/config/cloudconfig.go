package config

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/secret"
)

func (d *decoder) decodeCloudConfig(n *yaml.Node, v reflect.Value, at place) {
	if !d.expect(n, yaml.MappingNode, at) {
		return
	}
	if v.IsNil() {
		v.Set(reflect.MakeMap(v.Type()))
	}
	settings := v.Interface().(map[string]CloudSetting)
	spellings := map[string]string{}
	for name := range settings {
		spellings[strings.ToLower(name)] = name
	}
	for _, e := range d.entries(n, at, strings.ToLower) {
		key, known := LookupCloudKey(e.name)
		if !known {
			if key.Name = e.name; !d.acceptUnknownCloudKey(e, n, at) {
				continue
			}
		}
		if isBare(e.value) {
			continue
		}
		var earlier CloudSetting
		if name, ok := spellings[strings.ToLower(e.name)]; ok {
			earlier = settings[name]
			delete(settings, name)
			delete(at.origin.children, name)
		}
		if e.removes() {
			continue
		}
		here := d.enter(at, key.Name, e.key)
		here.tag = cloudTag(key.Name)
		if setting := d.cloudSetting(e.value, key, earlier, here); !here.origin.broken {
			settings[key.Name] = setting
		}
	}
}

func (d *decoder) acceptUnknownCloudKey(e entry, mapping *yaml.Node, at place) bool {
	if d.stray(e, mapping, at) {
		return false
	}
	here := d.aside(at, safeName(e.name), e.key)
	if safeName(e.name) != e.name || e.name == "" {
		d.fail(here, "is not a key's name; write it as name: value")
		return false
	}
	if !isNull(e.value) {
		d.report(SeverityWarning, here, "is not a known azure.json key, and is written as it is%s", didYouMean(e.name, cloudKeyNames()))
	}
	return true
}

func (d *decoder) cloudSetting(n *yaml.Node, key CloudKey, earlier CloudSetting, at place) CloudSetting {
	if isCloudValue(n, key) {
		return CloudSetting{Value: d.value(n, at)}
	}
	var value any
	switch key.Type {
	case "":
		if n.Value == secret.Mask {
			d.fail(at, maskMessage)
		}
		value = d.passThrough(n, decodeJSON(earlier.JSON), anyType, at)
	case CloudObject:
		guide := objectType
		if key.Name == "tagsMap" {
			guide = reflect.TypeFor[map[string]string]()
		}
		value = d.passThrough(n, decodeJSON(earlier.JSON), guide, at)
	case CloudList:
		value = d.passThrough(n, nil, reflect.TypeFor[[]any](), at)
	default:
		if d.expect(n, yaml.ScalarNode, at) {
			var err error
			value, err = key.parse(n.Value)
			d.failOn(at, err)
		}
	}
	encoded, err := compactJSON(value)
	d.failOn(at, err)
	return CloudSetting{JSON: encoded}
}

// isCloudValue reports whether n is a credential or a reference.
func isCloudValue(n *yaml.Node, key CloudKey) bool {
	switch {
	case key.Credential:
		return n.ShortTag() != strTag || n.Value != ""
	case n.Kind != yaml.MappingNode || key.Name == "tagsMap":
		// In tagsMap, {env: prod} is a tag.
		return false
	case key.Type == "" || key.Type == CloudObject:
		return len(n.Content) == 2 && slices.Contains(referenceKeys, n.Content[0].Value)
	}
	return true
}

// decodeJSON reads back what this package encoded. It returns nil for no JSON.
func decodeJSON(data json.RawMessage) any {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var value any
	if decoder.Decode(&value) != nil {
		return nil
	}
	return value
}
