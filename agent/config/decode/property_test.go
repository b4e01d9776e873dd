package decode_test

import (
	"bytes"
	"fmt"
	"maps"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/config/encode"
	"azure-node-agent/agent/plaintext"
	"azure-node-agent/test/configtest"
	"azure-node-agent/test/must"
)

func TestTheLastLayerToSetAKeyWins(t *testing.T) {
	configtest.Check(t, func(rt *rapid.T) {
		layers, want := []string{configtest.Base}, map[string]any{}
		for _, settings := range rapid.SliceOfN(rapid.MapOf(rapid.StringMatching(`[a-c]`),
			rapid.Ptr(configtest.AnyText, true)), 1, 4).Draw(rt, "layers") {
			layers = append(layers, fmt.Sprintf(`{"containerd": {"config": %s}}`, must.Value(encode.CompactJSON(settings))))
			for key, value := range settings {
				if delete(want, key); value != nil {
					want[key] = *value
				}
			}
		}
		if c, found := configtest.Load(layers...); len(found) > 0 || !maps.Equal(want, c.Containerd.Config) {
			rt.Fatalf("settings = %q, want %q; findings = %v", c.Containerd.Config, want, found)
		}
	})
}

func FuzzLoad(f *testing.F) {
	for _, seed := range []string{configtest.Full, configtest.Gzipped(configtest.Full), `{"node": {"name": "a"}}`,
		"node: {labels: &a {b: c}}\nkubelet: {flags: {<<: *a}}"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		configtest.CheckLoad(t, decode.Source{Name: "base", Data: []byte(configtest.Base)},
			decode.Source{Name: "f", Data: data})
		if text, err := plaintext.Decode(data); err == nil && bytes.Equal(text, data) {
			want := configtest.Outcome(configtest.Load(configtest.Base, string(text)))
			for _, saved := range []string{configtest.Gzipped(string(text)), "\ufeff" + string(text),
				configtest.UTF16(unicode.BigEndian, string(text))} {
				configtest.Equal(t, want, configtest.Outcome(configtest.Load(configtest.Base, saved)))
			}
		}
	})
}

// BenchmarkLoad takes the usual number of labels and flags, then ten and a hundred times that.
func BenchmarkLoad(b *testing.B) {
	for _, scale := range []int{1, 10, 100} {
		var doc strings.Builder
		doc.WriteString(configtest.Base + "node:\n  labels:\n")
		for i := range 10 * scale {
			fmt.Fprintf(&doc, "    example.com/label-%d: value\n", i)
		}
		doc.WriteString("kubelet:\n  flags:\n")
		for i := range 40 * scale {
			fmt.Fprintf(&doc, "    --flag-%d: value\n", i)
		}
		b.Run(fmt.Sprintf("%dx", scale), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				configtest.MustLoad(b, doc.String())
			}
		})
	}
}
