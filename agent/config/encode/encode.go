// Package encode writes Go values as YAML or JSON, with their fields in order and without those that are not set.
package encode

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/config/internal/scalar"
	"azure-node-agent/agent/config/internal/shape"
)

// Document is a value that is ready to be written.
type Document struct{ Root *yaml.Node }

// A Replacer says what to write in place of a value, which is in a field with that tag.
type Replacer func(value any, tag shape.Tag) any

// OneLine is a map that YAML writes as {key: value}.
type OneLine map[string]string

// Of makes a document of value. A nil replace changes nothing.
func Of(value any, replace Replacer) Document {
	return Document{replace.node(reflect.ValueOf(value), "")}
}

func (replace Replacer) node(v reflect.Value, tag shape.Tag) *yaml.Node {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if !v.IsValid() {
		return scalarNode("!!null", "null")
	}
	if replace != nil {
		v = reflect.ValueOf(replace(v.Interface(), tag))
	}
	n := &yaml.Node{Kind: yaml.MappingNode}
	switch v.Kind() {
	case reflect.Struct:
		for _, m := range shape.Members(v.Type()) {
			if field := v.FieldByIndex(m.Index); !field.IsZero() {
				n.Content = append(n.Content, textNode(m.Name), replace.node(field, m.Tag))
			}
		}
	case reflect.Map:
		if v.Type() == reflect.TypeFor[OneLine]() {
			n.Style, tag = yaml.FlowStyle, ""
		}
		for _, key := range shape.SortedKeys(v) {
			n.Content = append(n.Content, textNode(key.String()), replace.node(v.MapIndex(key), tag))
		}
	case reflect.Slice:
		n.Kind = yaml.SequenceNode
		for i := range v.Len() {
			n.Content = append(n.Content, replace.node(v.Index(i), tag))
		}
	case reflect.String:
		if v.Type() == reflect.TypeFor[json.Number]() {
			return scalarNode("", v.String())
		}
		return textNode(v.String())
	case reflect.Float32, reflect.Float64:
		return scalarNode("", strconv.FormatFloat(v.Float(), 'f', -1, 64))
	default:
		return scalarNode("", fmt.Sprint(v.Interface()))
	}
	return n
}

func scalarNode(tag, text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: tag, Value: text}
}

const strTag = "!!str"

var (
	plainText = regexp.MustCompile(`^((--)?[A-Za-z/][-\w./:=+]*|\(secret\))$`)
	// Lines matches whole lines of plain ASCII, which YAML can write as they are.
	Lines = regexp.MustCompile(`^[!-~][ -~]*\n([ -~]*\n)*$`)
)

// textNode is a string that every YAML reader, of version 1.1 too, reads back as that string.
func textNode(text string) *yaml.Node {
	n := scalarNode(strTag, text)
	_, notBool := scalar.Bool(text)
	switch {
	case Lines.MatchString(text) && !strings.HasSuffix(text, "\n\n"):
		n.Style = yaml.LiteralStyle
	case !plainText.MatchString(text) || notBool == nil || len(text) == 1:
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}

// YAML gives the document as YAML.
func (d Document) YAML() ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(d.Root), encoder.Close())
	return out.Bytes(), err
}

// JSON gives the document as indented JSON, with a final newline.
func (d Document) JSON() ([]byte, error) {
	var out bytes.Buffer
	err := json.Indent(&out, append(appendJSON(nil, d.Root), '\n'), "", "  ")
	return out.Bytes(), err
}

// appendJSON keeps the order of the keys, which a Go map would lose.
func appendJSON(out []byte, n *yaml.Node) []byte {
	switch {
	case n.Tag == strTag:
		quoted, _ := CompactJSON(n.Value) // Text always encodes.
		return append(out, quoted...)
	case n.Kind == yaml.ScalarNode:
		return append(out, n.Value...)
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
		out = appendJSON(out, child)
	}
	return append(out, brackets[1])
}

// CompactJSON is json.Marshal without the escapes for HTML, which would hide a secret from
// secret.Redact and make a diff hard to read.
func CompactJSON(value any) (json.RawMessage, error) {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return json.RawMessage(strings.TrimSuffix(b.String(), "\n")), err
}
