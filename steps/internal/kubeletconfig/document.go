package kubeletconfig

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

const (
	configAPIVersion = "kubelet.config.k8s.io/v1beta1"
	configKind       = "KubeletConfiguration"
)

// document is a KubeletConfiguration. It is no struct because a field that was not set must stay
// out of the file, and a newer kubelet's fields must pass through.
type document map[string]any

// newDocument returns a deep copy that holds only JSON's types, with whole numbers as int64.
func newDocument(fields map[string]any) (document, error) {
	var copied map[string]any
	data, err := json.Marshal(fields)
	if err == nil {
		err = kjson.Unmarshal(data, &copied)
	}
	if err != nil {
		return nil, fmt.Errorf("encoding kubelet's config: %w", err)
	}
	return copied, nil
}

// overlay merges maps, replaces scalars and lists, and deletes what top sets to null.
func (d document) overlay(top document) {
	for key, value := range top {
		switch value := value.(type) {
		case nil:
			delete(d, key)
		case map[string]any:
			if d.section(key) == nil {
				d[key] = map[string]any{}
			}
			d.section(key).overlay(value)
		default:
			d[key] = value
		}
	}
}

// section returns a nested object, or nil.
func (d document) section(key string) document {
	nested, _ := d[key].(map[string]any)
	return nested
}

// text returns a scalar as a flag would spell it, or "".
func (d document) text(key string) string {
	if d[key] == nil {
		return ""
	}
	return fmt.Sprint(d[key])
}

func (d document) yaml() ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	root := yamlNode(map[string]any(d))
	header := yamlNode(map[string]any{"apiVersion": configAPIVersion, "kind": configKind})
	root.Content = append(header.Content, root.Content...)
	err := cmp.Or(encoder.Encode(root), encoder.Close())
	return out.Bytes(), err
}

// Kubelet reads YAML 1.1, where far more words are booleans and numbers than in the encoder's 1.2.
var (
	plainWord = regexp.MustCompile(`^[A-Za-z/][\w./-]*$`)
	yamlWord  = regexp.MustCompile(`^(?i:y|n|yes|no|on|off|true|false|null)$`)
)

// yamlNode sorts keys and quotes all text that is not plainly a word or a path.
func yamlNode(value any) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode}
	switch value := value.(type) {
	case map[string]any:
		node.Kind = yaml.MappingNode
		for _, key := range sortedKeys(value) {
			node.Content = append(node.Content, yamlNode(key), yamlNode(value[key]))
		}
	case []any:
		node.Kind = yaml.SequenceNode
		for _, item := range value {
			node.Content = append(node.Content, yamlNode(item))
		}
	case string:
		node.Value = value
		if !plainWord.MatchString(value) || yamlWord.MatchString(value) {
			node.Style = yaml.DoubleQuotedStyle
		}
	case float64:
		node.Value = strconv.FormatFloat(value, 'f', -1, 64)
	case nil:
		node.Value = "null"
	default:
		node.Value = fmt.Sprint(value)
	}
	return node
}
