package decode

import (
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/encode"
	"azure-node-agent/agent/config/internal/document"
	"azure-node-agent/agent/config/internal/shape"
	"azure-node-agent/agent/secret"
)

// cloudConfig lays n over the azure.json keys so far, which match in any letter case.
func (d *decoder) cloudConfig(n *yaml.Node, settings map[string]config.CloudSetting, at document.Place) any {
	spellings := map[string]string{}
	for name := range settings {
		spellings[strings.ToLower(name)] = name
	}
	for e := range d.Entries(n, at, strings.ToLower) {
		key, known := config.LookupCloudKey(e.Name)
		enter := d.Field
		if !known {
			key.Name, enter = e.Name, d.Key
		}
		if (known || d.acceptUnknownCloudKey(e, at)) && !document.IsBare(e.Value) {
			spelling := spellings[strings.ToLower(e.Name)]
			earlier := settings[spelling]
			delete(settings, spelling)
			delete(at.Origin.Children, spelling)
			if at.Tag = key.Tag(); !e.Removes() {
				here := enter(at, key.Name, e.Key)
				if setting := d.cloudSetting(e.Value, key, earlier, here); !here.Origin.Broken {
					settings[key.Name] = setting
				}
			}
		}
		d.noteSecret(e, key.Tag())
	}
	return settings
}

func (d *decoder) acceptUnknownCloudKey(e document.Entry, at document.Place) bool {
	if d.Stray(e, at) {
		return false
	}
	known := config.CloudKeyNames()
	here, _ := d.Unlisted(e, at, known)
	if config.SafeName(e.Name) != e.Name || e.Name == "" {
		d.Fail(here, "is not a key's name; write it as name: value")
		return false
	}
	if !document.IsNull(e.Value) {
		d.Warn(here, "is not a known azure.json key, and is written as it is%s", config.DidYouMean(e.Name, known))
	}
	return true
}

func (d *decoder) cloudSetting(
	n *yaml.Node, key config.CloudKey, earlier config.CloudSetting, at document.Place,
) config.CloudSetting {
	var value any
	var err error
	switch {
	case key.Name == "tagsMap":
		// Here {env: prod} is a tag.
		value = d.decode(n, earlier.Decoded(), reflect.TypeFor[map[string]string](), at)
	case isCloudValue(n, key):
		return config.CloudSetting{Value: d.value(n, at)}
	case key.Type == "" && n.Value == secret.Mask:
		d.Fail(at, maskMessage)
	case key.Type == "":
		value = d.decode(n, earlier.Decoded(), shape.Any, at)
	case key.Type == config.CloudObject:
		value = d.decode(n, earlier.Decoded(), shape.Object, at)
	case key.Type == config.CloudList:
		value = d.decode(n, nil, reflect.TypeFor[[]any](), at)
	case d.Expect(n, yaml.ScalarNode, at):
		value, err = key.Parse(n.Value)
		d.FailOn(at, err)
	}
	encoded, err := encode.CompactJSON(value)
	d.FailOn(at, err)
	return config.CloudSetting{JSON: encoded}
}

// isCloudValue reports whether n is a credential, or is meant as a reference.
func isCloudValue(n *yaml.Node, key config.CloudKey) bool {
	switch {
	case key.Credential:
		return n.ShortTag() != "!!str" || n.Value != ""
	case key.Type == "" || key.Type == config.CloudObject:
		return isReference(n)
	}
	return n.Kind == yaml.MappingNode
}
