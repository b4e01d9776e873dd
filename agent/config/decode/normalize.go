package decode

import (
	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/internal/document"
	"azure-node-agent/agent/config/userdata"
)

// Normalize returns the source as layers that Load takes alike. Each is a built NodeConfig document:
// unpacked, converted, and with no comment or alias. What cannot be read is left out.
func Normalize(source Source) (layers []Source) {
	d := decoder{root: document.Place{Origin: &config.Origin{}}}
	parts, _ := userdata.Parts(source)
	for _, part := range parts {
		d.Source = part
		for _, doc := range d.documents() {
			if doc = d.recognise(doc); doc != nil {
				layers = append(layers, Source{Name: part.Name, Dir: part.Dir, Built: d.spelledOut(doc)})
			}
		}
	}
	return layers
}

func (d *decoder) spelledOut(n *yaml.Node) *yaml.Node {
	n = document.Target(n)
	out := &yaml.Node{Kind: n.Kind, Tag: n.ShortTag(), Value: n.Value}
	switch {
	case n.Kind == yaml.MappingNode:
		for e := range d.Entries(n, d.root.Aside(), document.AsTyped) {
			out.Content = append(out.Content, d.spelledOut(e.Key), d.spelledOut(e.Value))
		}
	case n.Kind == yaml.SequenceNode:
		for _, item := range n.Content {
			out.Content = append(out.Content, d.spelledOut(item))
		}
	case out.Tag == "!!str":
		out.Style = yaml.DoubleQuotedStyle
	}
	return out
}
