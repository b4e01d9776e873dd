package config

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/secret"
)

// encoder turns a config back into a document, leaving out what is not set.
type encoder struct {
	// reveal keeps inline secrets.
	reveal bool
	// moved gives new paths to files that the config refers to.
	moved map[string]string
}

func (e encoder) config(c *NodeConfig) *yaml.Node {
	if c == nil {
		return mappingNode()
	}
	return e.node(reflect.ValueOf(c), "")
}

func (e encoder) node(v reflect.Value, tag string) *yaml.Node {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if !v.IsValid() {
		return scalarNode(nullTag, "null")
	}
	switch value := v.Interface().(type) {
	case Value:
		return e.value(value, tag)
	case map[string]CloudSetting:
		return e.cloudConfig(v)
	case File:
		// A diff hides a file that others may not read, so a view does too.
		if mode := value.Permissions(); mode != 0 && mode&0o004 == 0 && !e.reveal && value.Content.IsInline() {
			value.Content = Literal(secret.Mask)
			v = reflect.ValueOf(value)
		}
	case Duration:
		return textNode(time.Duration(value).String())
	case json.Number:
		return scalarNode("", value.String())
	case encoding.TextMarshaler:
		if text, err := value.MarshalText(); err == nil {
			return textNode(string(text))
		}
	}
	n := mappingNode()
	switch v.Kind() {
	case reflect.Struct:
		for _, m := range membersOf(v.Type()) {
			if field := v.FieldByIndex(m.index); !field.IsZero() {
				n.Content = append(n.Content, textNode(m.name), e.node(field, m.tag))
			}
		}
	case reflect.Map:
		for _, key := range sortedKeys(v) {
			n.Content = append(n.Content, textNode(key.String()), e.node(v.MapIndex(key), tag))
		}
	case reflect.Slice:
		n.Kind = yaml.SequenceNode
		for i := range v.Len() {
			n.Content = append(n.Content, e.node(v.Index(i), tag))
		}
	case reflect.String:
		if path, ok := e.moved[v.String()]; ok && tag == tagPath {
			return textNode(path)
		}
		if location, _, signed := strings.Cut(v.String(), "?"); signed && tag == tagPath && !e.reveal && strings.HasPrefix(location, "https://") {
			// A storage URL's query is its signature.
			return textNode(location + "?" + secret.Mask)
		}
		return textNode(v.String())
	case reflect.Float32, reflect.Float64:
		return scalarNode("", strconv.FormatFloat(v.Float(), 'f', -1, 64))
	default:
		return scalarNode("", fmt.Sprint(v.Interface()))
	}
	return n
}

func (e encoder) value(v Value, tag string) *yaml.Node {
	v.File = cmp.Or(e.moved[v.File], v.File)
	if v.IsSet() && !v.IsInline() {
		key, to := v.reference()
		n := mappingNode(textNode(key), textNode(to))
		n.Style = yaml.FlowStyle
		return n
	}
	if e.reveal || !v.IsSet() || isShown(tag, v.text()) {
		return textNode(v.text())
	}
	return textNode(secret.Mask)
}

func (e encoder) cloudConfig(settings reflect.Value) *yaml.Node {
	n := mappingNode()
	for _, key := range sortedKeys(settings) {
		name, setting := key.String(), settings.MapIndex(key).Interface().(CloudSetting)
		tag := cloudTag(name)
		var item *yaml.Node
		switch {
		case len(setting.JSON) == 0:
			item = e.value(setting.Value, tag)
		case e.reveal || tag == tagPublic || string(setting.JSON) == `""`:
			item = e.node(reflect.ValueOf(decodeJSON(setting.JSON)), "")
		default:
			item = textNode(secret.Mask)
		}
		n.Content = append(n.Content, textNode(name), item)
	}
	return n
}

func mappingNode(content ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Content: content}
}

func scalarNode(tag, text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: tag, Value: text}
}

var (
	plainText = regexp.MustCompile(`^((--)?[A-Za-z/][-\w./:=+]*|\(secret\))$`)
	blockText = regexp.MustCompile(`^[!-~][ -~]*\n([ -~]*\n)*$`)
)

// textNode is a string that every YAML reader, of version 1.1 too, reads back as that string.
func textNode(text string) *yaml.Node {
	n := scalarNode(strTag, text)
	_, notBool := parseBool(text)
	switch {
	case blockText.MatchString(text) && !strings.HasSuffix(text, "\n\n"):
		n.Style = yaml.LiteralStyle
	case !plainText.MatchString(text) || notBool == nil || len(text) == 1:
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}
