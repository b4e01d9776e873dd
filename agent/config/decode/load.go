// Package decode merges sources into one config, and records where each setting came from.
package decode

import (
	"bytes"
	"cmp"
	"maps"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/internal/document"
	"azure-node-agent/agent/config/userdata"
	"azure-node-agent/agent/plaintext"
)

// Load lays each source over those before it, applies defaults and validates the result. Maps
// merge, null removes, and all else is replaced. It reads no {file}, {env} or {keyVault} value.
//
// The config is never nil. With errors it holds whatever could be decoded, for further checks.
func Load(sources ...Source) (*config.NodeConfig, config.Findings) {
	c := &config.NodeConfig{}
	d := decoder{merged: map[string]any{}, root: document.Place{Origin: c.Origin()}, variables: map[string]string{}}
	if len(sources) == 0 {
		d.Refuse(d.root, 0, "there is no config; name a file with --config")
	}
	var names []string
	for _, source := range sources {
		names, d.Source = append(names, source.Name), source
		parts, err := userdata.Parts(source)
		if err != nil {
			d.Refuse(d.root, 0, err.Error())
		}
		for _, part := range parts {
			names = append(names, part.Name)
			d.add(part)
		}
	}
	fill(reflect.ValueOf(c).Elem(), d.merged)
	c.SetDefaults()
	return c, inReadingOrder(append(d.Findings, c.Validate()...), names)
}

// decoder lays documents over each other.
type decoder struct {
	document.Reader
	// merged is the documents so far, as decode returns them.
	merged map[string]any
	root   document.Place
	// variables are those of the sources so far.
	variables map[string]string
	// started is set once a layer has said what format the config is in.
	started bool
}

const header = "apiVersion: " + config.APIVersion + " and kind: " + config.Kind

func (d *decoder) add(source Source) {
	d.Reader = document.Reader{Source: source, Findings: append(d.Findings, source.Notes...)}
	maps.Copy(d.variables, source.Variables)
	root := d.root.Origin
	// A missing field is reported against the first file.
	root.File, root.Incomplete = cmp.Or(root.File, source.Name), root.Incomplete || source.Incomplete
	for _, doc := range d.documents() {
		if doc = d.recognise(doc); doc != nil {
			d.started = true
			d.decode(doc, d.merged, reflect.TypeFor[config.NodeConfig](), d.root)
		}
	}
}

// isFirst reports whether no layer has come yet, not even one that could not be read.
func (d *decoder) isFirst() bool { return !d.started && !d.root.Origin.Broken }

func (d *decoder) documents() []*yaml.Node {
	if d.Source.Built != nil {
		d.started = true
		return []*yaml.Node{d.Source.Built}
	}
	text, err := plaintext.Decode(d.Source.Data)
	if err != nil {
		d.Refuse(d.root, 0, err.Error())
		return nil
	}
	docs, ok := d.Parse(text, d.root)
	switch {
	case !ok:
	case len(docs) == 0 && d.isFirst():
		d.Refuse(d.root, 0, "is empty; a config starts with "+header)
	case len(bytes.TrimSpace(text)) == 0:
		d.Warn(d.root, "is empty")
	}
	return docs
}

// recognise returns doc as a NodeConfig document, or nil if it is not one.
func (d *decoder) recognise(doc *yaml.Node) *yaml.Node {
	if doc.Kind != yaml.MappingNode {
		d.Refuse(d.root, doc.Line, "is not a config: expected a map with "+header)
		return nil
	}
	for _, convert := range formats {
		if converted, isOwn := convert(&d.Reader, doc, d.root); isOwn {
			return converted
		}
	}
	foreign := false
	for _, field := range [][2]string{{"apiVersion", config.APIVersion}, {"kind", config.Kind}} {
		name, want := field[0], field[1]
		switch got := document.Lookup(doc, name); {
		case got == nil && d.isFirst():
			d.Fail(d.Field(d.root.Aside(), name, doc), "is missing; write %s: %s", name, want)
		case got != nil && got.Value != want:
			d.Fail(d.Field(d.root.Aside(), name, got), "must be %s", want)
			foreign = foreign || config.Suggest(got.Value, []string{want}) == ""
		}
	}
	if foreign {
		// Every other field would be reported too.
		d.root.Origin.Broken = true
		return nil
	}
	return doc
}

// inReadingOrder sorts by source and line, and drops repeats.
func inReadingOrder(found config.Findings, sources []string) config.Findings {
	rank := map[string]int{}
	for i, name := range slices.Backward(sources) {
		rank[name] = i
	}
	seen := map[config.Finding]bool{}
	found = slices.DeleteFunc(found, func(f config.Finding) bool {
		repeated := seen[f]
		seen[f] = true
		return repeated
	})
	slices.SortStableFunc(found, func(a, b config.Finding) int {
		return cmp.Or(cmp.Compare(rank[a.File], rank[b.File]), cmp.Compare(a.Line, b.Line))
	})
	return found
}
