package decode

import (
	"reflect"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/internal/document"
)

// Into lays layers over any struct, as Load does over a config.
func Into(section any, layers ...string) config.Findings {
	d := decoder{Reader: document.Reader{Source: Source{Name: "f"}}, root: document.Place{}.Aside()}
	for _, layer := range layers {
		d.decode(d.Parse([]byte(layer), d.root)[0], reflect.ValueOf(section).Elem(), d.root)
	}
	return d.Findings
}
