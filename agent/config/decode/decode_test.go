package decode_test

import (
	"testing"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/config/encode"
	"azure-node-agent/agent/config/internal/shape"
	"azure-node-agent/test/configtest"
	"azure-node-agent/test/must"
)

// section has the kinds of field that a section may use.
type section struct {
	Enabled *bool                   `json:"enabled"`
	Count   *int                    `json:"count"`
	Port    uint16                  `json:"port"`
	Items   []section               `json:"items"`
	Named   map[string]section      `json:"named"`
	Values  map[string]config.Value `json:"values"`
	Inner   *section                `json:"inner"`
	Extra   map[string]any          `json:"extra"`
}

func decodeSection(layers ...string) (section, config.Findings) {
	var s section
	found := decode.Into(&s, layers...)
	return s, found
}

func TestSectionsNeedOnlyTheirTypes(t *testing.T) {
	got, found := decodeSection(
		"{enabled: false, count: 0, items: [{port: 1}, {port: 2}], named: {a: {port: 1}}, values: {a: {env: A}}, inner: "+
			"{count: 1}, extra: {a: {b: 1}}}",
		"{items: [{count: '3'}], named: {a: {enabled: yes}}, values: {a: text}, inner: {port: 2}, extra: {a: {c: '1'}}}")
	configtest.Findings(t, found)
	want := section{
		Enabled: new(false), Count: new(0), Items: []section{{Count: new(3)}},
		Named:  map[string]section{"a": {Port: 1, Enabled: new(true)}},
		Values: map[string]config.Value{"a": config.Literal("text")},
		Inner:  &section{Count: new(1), Port: 2},
		Extra:  map[string]any{"a": map[string]any{"b": int64(1), "c": "1"}},
	}
	configtest.Equal(t, want, got)

	asText := func(value any, _ shape.Tag) any {
		if v, ok := value.(config.Value); ok {
			return string(must.Value(config.Resolver{}.Bytes(t.Context(), v)))
		}
		return value
	}
	again, found := decodeSection(string(must.Value(encode.Of(got, asText).YAML())))
	configtest.Findings(t, found)
	configtest.Equal(t, want, again)

	_, found = decodeSection("items:\n- {port: -1}\n- {prot: 1}")
	configtest.Findings(t, found, "error: f:2: items[0].port: is out of range",
		"error: f:3: items[1].prot: unknown field; did you mean port?")
}
