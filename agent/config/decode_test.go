package config

import (
	"reflect"
	"testing"

	"azure-node-agent/test/must"
)

// section has the kinds of field that a section may use.
type section struct {
	Enabled *bool              `json:"enabled"`
	Count   *int               `json:"count"`
	Port    uint16             `json:"port"`
	Items   []section          `json:"items"`
	Named   map[string]section `json:"named"`
	Values  map[string]Value   `json:"values"`
	Inner   *section           `json:"inner"`
	Extra   map[string]any     `json:"extra"`
}

func decodeSection(layers ...string) (section, Findings) {
	var s section
	d := decoder{source: Source{Name: "f"}}
	root := place{origin: &origins{}}
	for _, layer := range layers {
		d.decode(must.Value(documents([]byte(layer)))[0], reflect.ValueOf(&s).Elem(), root)
	}
	return s, d.findings
}

func TestSectionsNeedOnlyTheirTypes(t *testing.T) {
	got, found := decodeSection(
		"{enabled: false, count: 0, items: [{port: 1}, {port: 2}], named: {a: {port: 1}}, values: {a: {env: A}}, inner: {count: 1}, extra: {a: {b: 1}}}",
		"{items: [{count: '3'}], named: {a: {enabled: yes}}, values: {a: text}, inner: {port: 2}, extra: {a: {c: '1'}}}")
	assertFindings(t, found)
	want := section{
		Enabled: new(false), Count: new(0), Items: []section{{Count: new(3)}},
		Named:  map[string]section{"a": {Port: 1, Enabled: new(true)}},
		Values: map[string]Value{"a": Literal("text")},
		Inner:  &section{Count: new(1), Port: 2},
		Extra:  map[string]any{"a": map[string]any{"b": int64(1), "c": "1"}},
	}
	assertEqual(t, want, got)

	again, found := decodeSection(string(must.Value(formatYAML(encoder{reveal: true}.node(reflect.ValueOf(got), "")))))
	assertFindings(t, found)
	assertEqual(t, want, again)

	_, found = decodeSection("items:\n- {port: -1}\n- {prot: 1}")
	assertFindings(t, found, "error: f:2: items[0].port: is out of range", "error: f:3: items[1].prot: unknown field; did you mean port?")
}
