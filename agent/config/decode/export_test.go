package decode

import (
	"reflect"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/internal/document"
)

// Into lays layers over any struct, as Load does over a config.
func Into(section any, layers ...string) config.Findings {
	d := decoder{Reader: document.Reader{Source: Source{Name: "f"}}, root: document.Place{}.Aside()}
	v, merged := reflect.ValueOf(section).Elem(), map[string]any{}
	for _, layer := range layers {
		docs, _ := d.Parse([]byte(layer), d.root)
		d.decode(docs[0], merged, v.Type(), d.root)
	}
	fill(v, merged)
	return d.Findings
}
