package config

import (
	"bytes"
	"encoding/json"
	"errors"

	"go.yaml.in/yaml/v3"
)

// View is a config that is safe to show.
type View struct {
	doc *yaml.Node
}

// View returns the effective config, with inline secrets masked. References and certificates are
// shown. When nothing had to be masked, it loads again as the same config.
func (c *NodeConfig) View() View { return View{encoder{}.config(c)} }

// YAML gives the view as a YAML document.
func (v View) YAML() ([]byte, error) { return formatYAML(v.doc) }

// JSON gives the view as indented JSON, with a final newline.
func (v View) JSON() ([]byte, error) {
	compact, err := v.MarshalJSON()
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	err = json.Indent(&out, append(compact, '\n'), "", "  ")
	return out.Bytes(), err
}

// MarshalJSON lets a view be part of other JSON.
func (v View) MarshalJSON() ([]byte, error) { return appendJSON(nil, v.doc) }

func formatYAML(doc *yaml.Node) ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(doc), encoder.Close())
	return out.Bytes(), err
}

// appendJSON writes a document that encoder made, keeping the order of its keys.
func appendJSON(out []byte, n *yaml.Node) ([]byte, error) {
	if n.Kind == yaml.ScalarNode {
		if n.Tag != strTag {
			return append(out, n.Value...), nil
		}
		quoted, err := compactJSON(n.Value)
		return append(out, quoted...), err
	}
	brackets, separators := "[]", ",,"
	if n.Kind == yaml.MappingNode {
		brackets, separators = "{}", ",:"
	}
	out = append(out, brackets[0])
	for i, child := range n.Content {
		if i > 0 {
			out = append(out, separators[i%2])
		}
		var err error
		if out, err = appendJSON(out, child); err != nil {
			return nil, err
		}
	}
	return append(out, brackets[1]), nil
}
