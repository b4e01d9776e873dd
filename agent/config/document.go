package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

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

// syntaxError is a parser's complaint, with no text from the file in it.
type syntaxError struct {
	line    int
	message string
}

func (e *syntaxError) Error() string { return e.message }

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
	if e.bytes > MaxSize || e.nodes > maxNodes {
		return fmt.Errorf("%w, or of %d keys and values, with any aliases expanded", errTooLarge, maxNodes)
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

var (
	yamlPosition  = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
)

func yamlError(err error, text []byte) error {
	message := err.Error()
	// The only message of the parser that quotes its input.
	if match := unknownAnchor.FindStringSubmatch(message); match != nil {
		before, _, _ := bytes.Cut(text, []byte("*"+match[1]))
		return &syntaxError{1 + bytes.Count(before, []byte("\n")), "not valid YAML: an alias has no anchor; put quotes around text that starts with *"}
	}
	line := 1
	if match := yamlPosition.FindStringSubmatch(message); match != nil {
		// The parser gives no number for the first line.
		line, _ = strconv.Atoi(cmp.Or(match[1], "1"))
		message = message[len(match[0]):]
	}
	for _, slip := range slips {
		if !strings.Contains(message, slip.complaint) {
			continue
		}
		if at := slip.pattern.FindIndex(text); at != nil {
			found := 1 + bytes.Count(text[:at[0]], []byte("\n"))
			// The parser may notice a slip a few lines later, and places no control character.
			if found <= line+1 && found >= line-3 || slip.complaint == "control" {
				return &syntaxError{found, "not valid YAML or JSON: " + slip.advice}
			}
		}
	}
	if strings.Contains(message, "cannot start any token") {
		message += "; indent with spaces, not tabs, and put quotes around text that starts with @, % or `"
	}
	return &syntaxError{line, "not valid YAML or JSON: " + message}
}

// slips are causes that the parser's own complaint does not point to.
var slips = []struct {
	complaint string
	pattern   *regexp.Regexp
	advice    string
}{
	{"cannot start", regexp.MustCompile("(?m)^```"), "remove the Markdown fence around it"},
	{"control", regexp.MustCompile(`[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f]`), "remove the control character on this line"},
	{"", regexp.MustCompile(`(?m)(^ *|^[ "\w-]+:)\x{a0}`), "replace the no-break space on this line with a plain one"},
	{"", regexp.MustCompile(`(?m)^[ \t]*//`), "remove the // comment; only YAML has comments, which start with #"},
}

// jsonReader turns valid JSON into YAML nodes with line numbers.
type jsonReader struct {
	decoder      *json.Decoder
	text         []byte
	offset, line int
}

func (r *jsonReader) node(depth int) (*yaml.Node, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	token, err := r.decoder.Token()
	if err != nil {
		return nil, err
	}
	end := int(r.decoder.InputOffset())
	r.line += bytes.Count(r.text[r.offset:end], []byte("\n"))
	r.offset = end

	n := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line}
	switch token := token.(type) {
	case string:
		n.Tag, n.Value = strTag, token
	case json.Number:
		n.Tag, n.Value = floatTag, token.String()
	case bool:
		n.Tag, n.Value = boolTag, strconv.FormatBool(token)
	case nil:
		n.Tag, n.Value = nullTag, "null"
	case json.Delim:
		if n.Kind = yaml.MappingNode; token == '[' {
			n.Kind = yaml.SequenceNode
		}
		for r.decoder.More() {
			child, err := r.node(depth + 1)
			if err != nil {
				return nil, err
			}
			n.Content = append(n.Content, child)
		}
		_, err = r.decoder.Token()
	}
	return n, err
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
