package decode

import (
	"slices"

	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/internal/document"
	"azure-node-agent/agent/secret"
)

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
