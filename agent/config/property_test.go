package config

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/plaintext"
	"azure-node-agent/test/must"
)

func check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		must.Do(flag.Set("rapid.seed", "1"))
	}
	rapid.Check(t, property)
}

var anyText = rapid.OneOf(
	rapid.String(),
	rapid.StringOfN(rapid.RuneFrom([]rune(" \t\r\n\"'\\#:-{}[]&*!|>%@`,?<=~0x1e.\u0085\u2028\ufeff")), 0, 8, -1),
	rapid.SampledFrom([]string{"null", "Null", "~", "yes", "y", "0123", "1e3", "0x1f", "1:30", "2020-01-01", "<<", "---", "a\n", "a\n\n", " a\nb\n", "a:"}),
)

func TestAnyTextSurvivesTheViewAndCloudInit(t *testing.T) {
	check(t, func(rt *rapid.T) {
		text := anyText.Draw(rt, "text")
		c, found := Load(Source{Data: []byte(base)}, Layer("code", &NodeConfig{
			Node:          Node{Labels: rapid.MapOfN(anyText, anyText, 1, 4).Draw(rt, "labels")},
			Kubelet:       Kubelet{Flags: map[string]string{"--a": text}, Config: map[string]any{"providerID": text}},
			CloudProvider: CloudProvider{Config: map[string]CloudSetting{"tags": {JSON: must.Value(compactJSON(text))}}},
		}))
		if len(found) > 0 || c.Kubelet.Flags["--a"] != text {
			rt.Fatalf("flag = %q, findings = %v", c.Kubelet.Flags["--a"], found)
		}
		cloudConfig, _ := CloudInit(&NodeConfig{Node: c.Node, Kubelet: c.Kubelet, CloudProvider: c.CloudProvider})
		for _, saved := range []string{string(must.Value(c.View().YAML())), string(must.Value(c.View().JSON())), written(t, cloudConfig)[nodeConfigPath]} {
			again, found := load(base, saved)
			if d := diff(c, again); d != "" || len(found) > 0 {
				rt.Fatalf("%s\n%v\n%s", saved, found, d)
			}
		}
	})
}

func TestTheLastLayerToSetAKeyWins(t *testing.T) {
	check(t, func(rt *rapid.T) {
		layers, want := []string{base}, map[string]string{}
		for _, labels := range rapid.SliceOfN(rapid.MapOf(rapid.StringMatching(`[a-c]`), rapid.Ptr(anyText, true)), 1, 4).Draw(rt, "layers") {
			layers = append(layers, fmt.Sprintf(`{"node": {"labels": %s}}`, must.Value(compactJSON(labels))))
			for key, value := range labels {
				if delete(want, key); value != nil {
					want[key] = *value
				}
			}
		}
		if c, found := load(layers...); len(found) > 0 || !maps.Equal(want, c.Node.Labels) {
			rt.Fatalf("labels = %q, want %q; findings = %v", c.Node.Labels, want, found)
		}
	})
}

// checkLoad holds for any input: findings are placed and on one line, and what is valid stays so.
func checkLoad(t *testing.T, sources ...Source) {
	t.Helper()
	c, found := Load(sources...)
	for _, f := range found {
		if f.File == "" || f.Message == "" || strings.Contains(f.String(), "\n") {
			t.Errorf("malformed finding %q", f)
		}
	}
	must.Value(c.View().JSON())
	must.Value(c.View().YAML())
	if found.Err() != nil {
		return
	}
	revealed := View{encoder{reveal: true}.config(c)}
	for _, saved := range [][]byte{must.Value(revealed.YAML()), must.Value(revealed.JSON())} {
		again := View{encoder{reveal: true}.config(mustLoad(t, string(saved)))}
		assertEqual(t, string(must.Value(revealed.JSON())), string(must.Value(again.JSON())))
	}
}

func outcomeOf(c *NodeConfig, found Findings) string {
	return fmt.Sprintln(string(must.Value(View{encoder{reveal: true}.config(c)}.JSON())), found.Err())
}

func FuzzLoad(f *testing.F) {
	for _, seed := range []string{full, gzipped(full), `{"node": {"name": "a"}}`, "node: {labels: &a {b: c}}\nkubelet: {flags: {<<: *a}}"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		checkLoad(t, Source{Name: "base", Data: []byte(base)}, Source{Name: "f", Data: data})
		if text, err := plaintext.Decode(data); err == nil && bytes.Equal(text, data) {
			want := outcomeOf(load(base, string(text)))
			for _, saved := range []string{gzipped(string(text)), "\ufeff" + string(text), utf16(unicode.BigEndian, string(text))} {
				assertEqual(t, want, outcomeOf(load(base, saved)))
			}
		}
	})
}

func FuzzJoinConfiguration(f *testing.F) {
	for version, body := range joinVersionsOfOneNode {
		f.Add(version, body)
	}
	f.Fuzz(func(t *testing.T, version, body string) {
		checkLoad(t, Source{Name: "f", Data: []byte(join(version, body))})
	})
}

func FuzzUserData(f *testing.F) {
	for _, seed := range userDataForms {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		sources, err := UserData(data)
		if err != nil {
			assertEqual(t, fault.Usage, fault.CodeOf(err))
			return
		}
		checkLoad(t, sources...)
		// What `config validate` says of the file before deployment is what the VM will find.
		assertEqual(t, outcomeOf(Load(Source{Name: "user data", Data: data})), outcomeOf(Load(sources...)))
	})
}

// BenchmarkLoad takes the usual number of labels and flags, then ten and a hundred times that.
func BenchmarkLoad(b *testing.B) {
	for _, scale := range []int{1, 10, 100} {
		var doc strings.Builder
		doc.WriteString(base + "node:\n  labels:\n")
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
				mustLoad(b, doc.String())
			}
		})
	}
}
