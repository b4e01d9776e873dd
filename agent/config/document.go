package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"azure-node-agent/agent/plaintext"

	"go.yaml.in/yaml/v3"
)

// No config comes near these. They bound the recursion and the memory of all that reads a document.
const (
	maxDepth = 64
	maxNodes = 500_000
)

const (
	strTag   = "!!str"
	nullTag  = "!!null"
	boolTag  = "!!bool"
	intTag   = "!!int"
	floatTag = "!!float"
	mergeTag = "!!merge"
)

var errTooDeep = fmt.Errorf("nested more than %d levels deep, or has an alias inside its own anchor", maxDepth)

// documents parses YAML or JSON, and leaves out empty documents.
func documents(text []byte) ([]*yaml.Node, error) {
	// YAML is not quite a superset of JSON: it lacks surrogate pairs and some uses of tabs.
	if json.Valid(text) {
		reader := jsonReader{decoder: json.NewDecoder(bytes.NewReader(text)), text: text, line: 1}
		reader.decoder.UseNumber()
		doc, err := reader.node(0)
		if err == nil {
			err = new(expansion).add(doc, 0)
		}
		return []*yaml.Node{doc}, err
	}
	var docs []*yaml.Node
	var total expansion
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return docs, nil
		} else if err != nil {
			return nil, yamlError(err, text)
		}
		if err := total.add(doc.Content[0], 0); err != nil {
			return nil, err
		}
		if !isBare(doc.Content[0]) {
			docs = append(docs, doc.Content[0])
		}
	}
}

// expansion is the size that documents would have with their aliases written out.
type expansion struct{ bytes, nodes int }

func (e *expansion) add(n *yaml.Node, depth int) error {
	n = target(n)
	e.bytes, e.nodes = e.bytes+len(n.Value), e.nodes+1
	if e.bytes > plaintext.MaxSize || e.nodes > maxNodes {
		return fmt.Errorf("%w, or of %d keys and values, with any aliases expanded", plaintext.ErrTooLarge, maxNodes)
	}
	if depth > maxDepth {
		return errTooDeep
	}
	for _, child := range n.Content {
		if err := e.add(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// target follows an alias.
func target(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == nullTag }

// isBare reports whether nothing at all was written, as after "key:".
func isBare(n *yaml.Node) bool { return isNull(n) && n.Value == "" && n.Anchor == "" }

// lookup returns the value of a mapping's own key, or nil.
func lookup(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; mapping.Kind == yaml.MappingNode && i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return target(mapping.Content[i+1])
		}
	}
	return nil
}

// textOf returns the text of a mapping's own key, or "".
func textOf(mapping *yaml.Node, key string) string {
	if n := lookup(mapping, key); n != nil {
		return n.Value
	}
	return ""
}
