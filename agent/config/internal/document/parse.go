// Package document is what every input format shares: sources, parsing with positions, and a reader that reports.
package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/plaintext"
)

// No config comes near these. They bound the recursion and the memory of all that reads a document.
const (
	maxDepth = 64
	maxNodes = 500_000
)

// Parse reads YAML or JSON, and leaves out empty documents. It reports what it cannot read.
func (r *Reader) Parse(text []byte, root Place) (docs []*yaml.Node, ok bool) {
	if json.Valid(text) {
		text = jsonAsYAML(text)
	}
	var total expansion
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return docs, true
		} else if err != nil {
			line, message := explain(err, text)
			r.Refuse(root, line, message)
			return nil, false
		}
		if err := total.add(doc.Content[0], 0); err != nil {
			r.Refuse(root, 0, err.Error())
			return nil, false
		}
		if !IsBare(doc.Content[0]) {
			docs = append(docs, doc.Content[0])
		}
	}
}

var jsonStringOrTab = regexp.MustCompile(`"(?:[^"\\]|\\.)*"(?:\s*:)?|\t`)

// jsonAsYAML respells, line for line, what JSON has and YAML lacks: surrogate pairs, some raw
// characters and tabs, and keys that are very long or a line away from their colon.
func jsonAsYAML(text []byte) []byte {
	return jsonStringOrTab.ReplaceAllFunc(text, func(token []byte) []byte {
		end := bytes.LastIndexByte(token, '"') + 1
		var value string
		if json.Unmarshal(token[:end], &value) != nil {
			return []byte(" ")
		}
		if end == len(token) {
			return strconv.AppendQuoteToASCII(nil, value)
		}
		return fmt.Appendf(nil, "? %+q%s", value, bytes.ReplaceAll(token[end:], []byte("\t"), nil))
	})
}

// expansion is the size that documents would have with their aliases written out.
type expansion struct{ bytes, nodes int }

func (e *expansion) add(n *yaml.Node, depth int) error {
	n = Target(n)
	e.bytes, e.nodes = e.bytes+len(n.Value), e.nodes+1
	if e.bytes > plaintext.MaxSize || e.nodes > maxNodes {
		return fmt.Errorf("%w, or of %d keys and values, with any aliases expanded", plaintext.ErrTooLarge, maxNodes)
	}
	if depth > maxDepth {
		return fmt.Errorf("nested more than %d levels deep, or has an alias inside its own anchor", maxDepth)
	}
	for _, child := range n.Content {
		if err := e.add(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// Target follows an alias.
func Target(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// IsNull reports whether n is null, ~ or nothing at all.
func IsNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// IsBare reports whether nothing at all was written, as after "key:".
func IsBare(n *yaml.Node) bool { return IsNull(n) && n.Value == "" && n.Anchor == "" }

// Lookup returns the value of a mapping's own key, or nil.
func Lookup(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; mapping.Kind == yaml.MappingNode && i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return Target(mapping.Content[i+1])
		}
	}
	return nil
}

// TextOf returns the text of a mapping's own key, or "".
func TextOf(mapping *yaml.Node, key string) string {
	if n := Lookup(mapping, key); n != nil {
		return n.Value
	}
	return ""
}
