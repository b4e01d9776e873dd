// Package cloudconfig builds, reads and masks azure.json, and the files that go with it.
package cloudconfig

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"sigs.k8s.io/yaml"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/plaintext"
	"azure-node-agent/agent/secret"
)

// Document is the content of azure.json. As for its readers, keys match in any letter case.
type Document map[string]entry

type entry struct {
	name string
	// value is decoded JSON, with numbers as json.Number.
	value any
}

// Set gives a key a JSON value.
func (d Document) Set(name string, encoded json.RawMessage) error {
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	var value any
	if decoder.Decode(&value) != nil {
		return fmt.Errorf("%s is not JSON", name)
	}
	d.Put(name, value)
	return nil
}

// SetText gives a key the value that text stands for in the key's type.
func (d Document) SetText(name, text string) error {
	if !utf8.ValidString(text) {
		return fmt.Errorf("%s is not UTF-8 text, which is all that JSON can hold", name)
	}
	key, _ := config.LookupCloudKey(name)
	encoded, err := key.Encode(text)
	if err != nil {
		return err
	}
	return d.Set(name, encoded)
}

// Put gives a key a string or a bool, as it is.
func (d Document) Put(name string, value any) { d[strings.ToLower(name)] = entry{name, value} }

func (d Document) get(name string) any { return d[strings.ToLower(name)].value }

// Has reports whether the key is present, even if it is empty.
func (d Document) Has(name string) bool {
	_, ok := d[strings.ToLower(name)]
	return ok
}

// Text returns a key's value if that is a string, else "".
func (d Document) Text(name string) string {
	text, _ := d.get(name).(string)
	return text
}

// IsTrue reports whether a key's value is the bool true.
func (d Document) IsTrue(name string) bool { return d.get(name) == true }

// InTree returns the keys that the in-tree provider knows.
func (d Document) InTree() Document {
	known := maps.Clone(d)
	maps.DeleteFunc(known, func(name string, _ entry) bool {
		key, _ := config.LookupCloudKey(name)
		return !key.InTree
	})
	// That provider is older than flexible scale sets, whose members it can reach as plain VMs.
	if known.Text(KeyVMType) == "vmssflex" {
		known.Put(KeyVMType, "standard")
	}
	return known
}

// Encode returns JSON that means the same to a YAML parser, which is what the providers use.
func (d Document) Encode() []byte {
	values := make(map[string]any, len(d))
	for _, e := range d {
		values[e.name] = e.value
	}
	var plain strings.Builder
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	// Decoded JSON always encodes.
	_ = encoder.Encode(values)

	var out bytes.Buffer
	for _, r := range plain.String() {
		// YAML refuses these, or takes them for a line break or a byte-order mark.
		if r >= 0x7f && r <= 0x9f || r == 0xfeff || r == 0xfffe || r == 0xffff {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.Bytes()
}

// Parse reads a cloud config that someone else wrote, and gives known keys their types.
// From then on secret.Redact hides its credentials.
func Parse(content []byte) (Document, error) {
	content, err := plaintext.Decode(content)
	if err == nil && !json.Valid(content) {
		content, err = yaml.YAMLToJSON(content)
	}
	var values map[string]json.RawMessage
	if err != nil || json.Unmarshal(content, &values) != nil || values == nil {
		// The parsers' own errors quote the content.
		return nil, errors.New("it is not a JSON or YAML mapping")
	}
	document := Document{}
	// Of two spellings of a key, the providers take the last in this order.
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if err := document.adopt(name, values[name]); err != nil {
			return nil, err
		}
	}
	return document, nil
}

func (d Document) adopt(name string, encoded json.RawMessage) error {
	key, known := config.LookupCloudKey(name)
	text := string(encoded)
	switch {
	case text == "null":
		return nil
	case !known:
		return d.Set(name, encoded)
	case json.Unmarshal(encoded, &text) != nil && key.Type == config.CloudString && strings.ContainsAny(text[:1], "{["):
		return fmt.Errorf("%s must be a string", key.Name)
	case key.Credential:
		secret.New(text)
	}
	return d.SetText(key.Name, text)
}

// Show returns a version of azure.json as text that is safe to print.
func Show(content []byte) string {
	document, err := Parse(content)
	if err != nil {
		return "(not a valid cloud config, so not shown)\n"
	}
	for name, e := range document {
		if key, known := config.LookupCloudKey(name); (key.Credential || !known) && e.value != "" {
			document.Put(e.name, secret.Mask)
		}
	}
	return string(document.Encode())
}
