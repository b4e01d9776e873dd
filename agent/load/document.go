package load

import (
	"iter"

	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/config"
)

// settings yields all that is in a NodeConfig document, parents first.
func settings(root *yaml.Node) iter.Seq2[config.Field, *yaml.Node] {
	return func(yield func(config.Field, *yaml.Node) bool) { walk(root, nil, yield) }
}

func walk(n *yaml.Node, at config.Field, yield func(config.Field, *yaml.Node) bool) bool {
	for i, child := range n.Content {
		field := at.Index(i)
		if n.Kind == yaml.MappingNode {
			if i%2 == 0 {
				continue
			}
			field = at.Child(n.Content[i-1].Value)
		}
		if !yield(field, child) || !walk(child, field, yield) {
			return false
		}
	}
	return true
}

// textsOf sums up each value and reference of a document, by field.
func textsOf(root *yaml.Node) map[string]string {
	texts := map[string]string{}
	for field, n := range settings(root) {
		if texts[field.String()] = n.Value; n.Kind == yaml.MappingNode && len(n.Content) == 2 {
			texts[field.String()] = "{" + n.Content[0].Value + ": " + n.Content[1].Value + "}"
		}
	}
	return texts
}

func textOf(n *yaml.Node) string {
	text, _ := yaml.Marshal(n) // Whatever a config can hold encodes.
	return string(text)
}

// parse reads what textOf wrote. Other text gives a node that is no config.
func parse(text string) *yaml.Node {
	var document yaml.Node
	if yaml.Unmarshal([]byte(text), &document) != nil || len(document.Content) == 0 {
		return &yaml.Node{}
	}
	forgetLines(&document)
	return document.Content[0]
}

// forgetLines keeps findings from naming lines that are not the user's.
func forgetLines(n *yaml.Node) {
	n.Line = 0
	for _, child := range n.Content {
		forgetLines(child)
	}
}
