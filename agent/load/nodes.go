package load

import (
	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/config"
)

// walk visits n and all below it, parents first. Keys are visited with no field.
func walk(n *yaml.Node, field config.Field, visit func(n *yaml.Node, field config.Field)) {
	visit(n, field)
	for i, child := range n.Content {
		switch {
		case n.Kind == yaml.SequenceNode:
			walk(child, field.Index(i), visit)
		case n.Kind == yaml.MappingNode && i%2 == 0:
			visit(child, nil)
		case n.Kind == yaml.DocumentNode || n.Content[i-1].ShortTag() == "!!merge":
			walk(child, field, visit)
		default:
			walk(child, field.Child(n.Content[i-1].Value), visit)
		}
	}
}

// index holds the nodes of a document by field.
type index map[string]*yaml.Node

func indexOf(root *yaml.Node) index {
	nodes := index{}
	walk(root, nil, func(n *yaml.Node, field config.Field) {
		if len(field) > 0 {
			nodes[field.String()] = n
		}
	})
	return nodes
}

// text sums up the value or reference at field. It is empty if the field is not set.
func (nodes index) text(field config.Field) string {
	switch n := nodes[field.String()]; {
	case n == nil:
		return ""
	case n.Kind == yaml.MappingNode && len(n.Content) == 2:
		return n.Content[0].Value + ": " + n.Content[1].Value
	default:
		return n.Value
	}
}

func textNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.DoubleQuotedStyle, Value: text}
}

func notKeptReference() *yaml.Node {
	content := []*yaml.Node{{Kind: yaml.ScalarNode, Value: "file"}, {Kind: yaml.ScalarNode, Value: notKeptPath}}
	return &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle, Content: content}
}

func isNotKeptReference(n *yaml.Node) bool {
	return n.Kind == yaml.MappingNode && len(n.Content) == 2 && n.Content[1].Value == notKeptPath
}

func parse(text []byte) (*yaml.Node, error) {
	var root yaml.Node
	if err := yaml.Unmarshal(text, &root); err != nil || len(root.Content) == 0 {
		return &root, err
	}
	return root.Content[0], nil
}
