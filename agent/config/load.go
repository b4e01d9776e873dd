package config

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"azure-node-agent/agent/plaintext"

	"go.yaml.in/yaml/v3"
)

// Layer makes a source of the fields that partial sets, secrets included. Its findings name `name`.
func Layer(name string, partial *NodeConfig) Source {
	return Source{Name: name, built: encoder{reveal: true}.config(partial)}
}

// Load lays each source over those before it, applies defaults and validates the result. Maps
// merge, null removes, and all else is replaced. It reads no {file}, {env} or {keyVault} value.
//
// The config is never nil. With errors it holds whatever could be decoded, for further checks.
func Load(sources ...Source) (*NodeConfig, Findings) {
	l := loader{config: &NodeConfig{}, variables: map[string]string{}}
	if len(sources) == 0 {
		l.refuse(Source{}, errors.New("there is no config; name a file with --config"))
	}
	for _, source := range sources {
		l.names = append(l.names, source.Name)
		parts, err := source.parts()
		if err != nil {
			l.refuse(source, err)
		}
		for _, part := range parts {
			l.add(part)
		}
	}
	c := l.config
	walk(reflect.ValueOf(c), nil, "", func(v reflect.Value, _ Field, _ string) {
		if section, ok := v.Addr().Interface().(defaulter); ok {
			section.setDefaults()
		}
	})
	walk(reflect.ValueOf(c), nil, "", func(v reflect.Value, field Field, _ string) {
		if section, ok := v.Addr().Interface().(validator); ok {
			l.findings = append(l.findings, section.validate(c, field)...)
		}
	})
	return c, l.inReadingOrder()
}

type loader struct {
	config   *NodeConfig
	findings Findings
	// names lists the sources so far.
	names []string
	// started is set once a layer has said what format the config is in.
	started bool
	// variables are those of the sources so far.
	variables map[string]string
}

func (l *loader) add(source Source) {
	l.names = append(l.names, source.Name)
	l.findings = append(l.findings, source.notes...)
	maps.Copy(l.variables, source.variables)
	l.config.origins.incomplete = l.config.origins.incomplete || source.incomplete
	// A missing field is reported against the first file.
	if root := &l.config.origins; root.file == "" {
		root.file = source.Name
	}
	if source.built != nil {
		l.started = true
		l.addDocument(source, source.built)
		return
	}
	text, err := plaintext.Decode(source.Data)
	if err != nil {
		l.refuse(source, err)
		return
	}
	docs, err := documents(text)
	switch {
	case err != nil:
		l.refuse(source, err)
		return
	case len(docs) == 0 && !l.started:
		l.refuse(source, errors.New("is empty; a config starts with apiVersion: "+APIVersion+" and kind: "+Kind))
	case len(bytes.TrimSpace(text)) == 0:
		l.findings = append(l.findings, Finding{Severity: SeverityWarning, File: source.Name, Message: "is empty"})
	}
	for _, doc := range docs {
		l.addDocument(source, doc)
	}
}

// refuse reports a source that could not be read at all. Any field might have been in it.
func (l *loader) refuse(source Source, err error) {
	finding := Finding{Severity: SeverityError, File: source.Name, Message: err.Error()}
	if syntax, ok := errors.AsType[*syntaxError](err); ok {
		finding.Line = syntax.line
	}
	l.findings = append(l.findings, finding)
	l.config.origins.broken, l.started = true, true
}

func (l *loader) addDocument(source Source, doc *yaml.Node) {
	d := &decoder{source: source, variables: l.variables}
	root := place{origin: &l.config.origins}
	if doc = l.recognise(d, doc); doc != nil {
		d.decode(doc, reflect.ValueOf(l.config).Elem(), root)
	}
	l.findings = append(l.findings, d.findings...)
}

// recognise returns doc as a NodeConfig document, or nil if it is not one.
func (l *loader) recognise(d *decoder, doc *yaml.Node) *yaml.Node {
	if doc.Kind != yaml.MappingNode {
		l.refuse(d.source, &syntaxError{doc.Line, "is not a config: expected a map with apiVersion: " + APIVersion + " and kind: " + Kind})
		return nil
	}
	kind := textOf(doc, "kind")
	if slices.Contains(kubeadmKinds, kind) {
		d.report(SeverityWarning, d.aside(place{}, "kind", lookup(doc, "kind")),
			"%s is not used, as kubeadm join would not use it; only %s and %s are", kind, joinKind, Kind)
		return nil
	}
	first, foreign := !l.started, false
	l.started = true
	if kind == joinKind {
		if doc = d.fromJoinConfiguration(doc, &l.config.origins); doc == nil {
			l.config.origins.broken = true
		}
		return doc
	}
	if strings.HasPrefix(textOf(doc, "apiVersion"), kubeadmGroup) {
		l.refuse(d.source, &syntaxError{doc.Line, "is a kubeadm document that needs kind: " + joinKind})
		return nil
	}
	for _, header := range [][2]string{{"apiVersion", APIVersion}, {"kind", Kind}} {
		name, want := header[0], header[1]
		switch got := lookup(doc, name); {
		case got == nil && first:
			d.fail(d.aside(place{}, name, doc), "is missing; write %s: %s", name, want)
		case got != nil && got.Value != want:
			d.fail(d.aside(place{}, name, got), "must be %s", want)
			foreign = foreign || Suggest(got.Value, []string{want}) == ""
		}
	}
	if foreign {
		// Every other field would be reported too.
		l.config.origins.broken = true
		return nil
	}
	return doc
}

// inReadingOrder sorts by source and line, and drops repeats and follow-on findings.
func (l *loader) inReadingOrder() Findings {
	rank := map[string]int{}
	for i, name := range slices.Backward(l.names) {
		rank[name] = i
	}
	seen := map[Finding]bool{}
	found := slices.DeleteFunc(l.findings, func(f Finding) bool {
		repeated := seen[f]
		seen[f] = true
		return f.followOn || repeated
	})
	slices.SortStableFunc(found, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(rank[a.File], rank[b.File]), cmp.Compare(a.Line, b.Line))
	})
	return found
}
