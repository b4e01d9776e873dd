package config

import (
	"cmp"
	"strings"
	"time"

	"azure-node-agent/agent/config/encode"
	"azure-node-agent/agent/config/internal/shape"
	"azure-node-agent/agent/secret"
)

// View returns the effective config, with inline secrets masked. References and certificates are
// shown. When nothing had to be masked, it loads again as the same config.
func (c *NodeConfig) View() encode.Document { return disclosure{}.document(c) }

// Revealed returns one document that loads as c, inline secrets included. It refers to the files
// in moved by their new paths.
func (c *NodeConfig) Revealed(moved map[string]string) encode.Document {
	return disclosure{reveal: true, moved: moved}.document(c)
}

// Snapshot is Revealed, as YAML.
func (c *NodeConfig) Snapshot(moved map[string]string) ([]byte, error) {
	return c.Revealed(moved).YAML()
}

// disclosure decides how much of each value a document shows.
type disclosure struct {
	reveal bool
	moved  map[string]string
}

func (d disclosure) document(c *NodeConfig) encode.Document {
	return encode.Of(cmp.Or(c, &NodeConfig{}), d.replace)
}

func (d disclosure) replace(value any, tag shape.Tag) any {
	switch v := value.(type) {
	case Value:
		return d.value(v, tag)
	case Duration:
		return time.Duration(v).String()
	case map[string]CloudSetting:
		return d.cloudConfig(v)
	case File:
		// A diff hides a file that others may not read, so a view does too.
		if mode := v.Permissions(); mode != 0 && mode&0o004 == 0 && !d.reveal && v.Content.IsInline() {
			v.Content = Literal(secret.Mask)
		}
		return v
	case string:
		if tag == shape.Path {
			return d.path(v)
		}
	}
	return value
}

func (d disclosure) path(path string) string {
	// A storage URL's query is its signature.
	if location, _, signed := strings.Cut(path, "?"); signed && !d.reveal && strings.HasPrefix(path, "https://") {
		return location + "?" + secret.Mask
	}
	return cmp.Or(d.moved[path], path)
}

func (d disclosure) value(v Value, tag shape.Tag) any {
	switch {
	case v.File != "":
		return encode.OneLine{"file": cmp.Or(d.moved[v.File], v.File)}
	case v.Env != "":
		return encode.OneLine{"env": v.Env}
	case v.KeyVault != "":
		return encode.OneLine{"keyVault": v.KeyVault}
	case d.reveal || !v.IsSet() || isShown(tag, v.text()):
		return v.text()
	}
	return secret.Mask
}

func (d disclosure) cloudConfig(settings map[string]CloudSetting) map[string]any {
	shown := map[string]any{}
	for name, setting := range settings {
		switch key, _ := LookupCloudKey(name); {
		case len(setting.JSON) == 0:
			shown[name] = d.value(setting.Value, key.Tag())
		case d.reveal || key.Tag() == shape.Public || string(setting.JSON) == `""`:
			shown[name] = setting.Decoded()
		default:
			shown[name] = secret.Mask
		}
	}
	return shown
}
