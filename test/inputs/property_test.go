//go:build linux

package inputs

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"azure-node-agent/agent"
	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/fault"
	"azure-node-agent/test/must"
)

var awkwardText = rapid.Custom(func(t *rapid.T) string {
	awkward := rapid.SampledFrom([]string{
		`"`, `\`, `\/`, "$A", "&<", " #", ": ", "\n", "\r", "\t", " ", "\x00",
		"\u0085", "\u2028", "\ufeff", "010", "null", "\n---\n",
	})
	return strings.Join(rapid.SliceOfN(rapid.OneOf(rapid.StringN(1, 4, -1), awkward), 1, 8).Draw(t, "parts"), "")
})

// The providers read azure.json as YAML, and other tools as JSON.
func TestAnyStringSurvivesIntoAzureJSON(t *testing.T) {
	p, root := newPool(t), t.TempDir()
	check(t, "25", func(t *rapid.T) {
		want := object{}
		for _, key := range []string{"aadClientSecret", "tags", "vnetName", "aKeyOfTheFuture"} {
			want[key] = awkwardText.Draw(t, key)
		}
		succeeded(t, p.run(root, layer(object{"cloudProvider": object{"config": want}})))
		content := []byte(read(root, "/etc/kubernetes/azure.json"))
		var asJSON, asYAML object
		must.Do(json.Unmarshal(content, &asJSON))
		must.Do(yaml.Unmarshal(content, &asYAML))
		for key, text := range want {
			if asJSON[key] != text || asYAML[key] != text {
				t.Fatalf("%s: %+q is read as %+q and %+q", key, text, asJSON[key], asYAML[key])
			}
		}
	})
}

// test/e2e has systemd judge the values that can be carried.
func TestFlagsThatCannotReachArgvAreRefusedByName(t *testing.T) {
	p, half := newPool(t), strings.Repeat("x", 64<<10)
	for _, c := range []struct{ first, second, want string }{
		{"a\x00b", "", "--volume-plugin-dir: the value holds a NUL"},
		{"a\uffffb", "", "--volume-plugin-dir: the value holds a NUL"},
		{half + half, "", "--volume-plugin-dir: the value is longer than the 128 KiB"},
		{half, half, "kubelet's flags, labels and taints together"},
		{strings.Repeat(`\`, 64<<10), "", "kubelet's flags, labels and taints together"},
	} {
		root := t.TempDir()
		flags := object{"--volume-plugin-dir": c.first, "--lock-file": c.second}
		report := p.run(root, layer(object{"kubelet": object{"flags": flags}}))
		if report.ExitCode != fault.Usage || !strings.Contains(report.Error, c.want) ||
			tree(root)["/etc/default/kubelet"] != "" {
			t.Errorf("want %q and no flags on the disk, got: %s", c.want, report.Outcome())
		}
	}
}

var filePaths = []string{"/etc/motd", "/etc/pool/a", "/etc/pool/deep/er/b", "/opt/c"}

// anyLayer varies the settings of several steps. It gives up no secret, since no rollback brings one back.
var anyLayer = rapid.Custom(func(t *rapid.T) object {
	word := rapid.SampledFrom([]string{"1", "20", "300"})
	some := func(keys ...string) map[string]string {
		return rapid.MapOfN(rapid.SampledFrom(keys), word, 0, len(keys)).Draw(t, keys[0])
	}
	files := []object{}
	for _, path := range rapid.SliceOfDistinct(rapid.SampledFrom(filePaths), rapid.ID).Draw(t, "paths") {
		mode := rapid.SampledFrom([]string{"0644", "0755"}).Draw(t, "mode")
		files = append(files, object{"path": path, "content": word.Draw(t, "content"), "mode": mode})
	}
	registries := object{}
	for name, mirror := range some("docker.io", "quay.io") {
		registries[name] = object{"mirrors": []string{"https://m" + mirror + ".example.com"}}
	}
	return object{
		"node":          object{"labels": some("pool", "example.com/team")},
		"kubelet":       object{"flags": some("--max-pods", "--v"), "config": some("podPidsLimit", "registryBurst")},
		"sysctls":       some("net.core.somaxconn", "vm.max_map_count"),
		"cloudProvider": object{"config": some("vnetName", "tags")},
		"containerd":    object{"registries": registries},
		"files":         files,
	}
})

// tree describes the files outside the agent's own folder.
func tree(root string) map[string]string {
	files := map[string]string{}
	must.Do(filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		path = strings.TrimPrefix(path, root)
		if err == nil && !info.IsDir() && !strings.HasPrefix(path, "/var/lib/azure-node-agent/") {
			files[path] = fmt.Sprint(info.Mode(), " ", read(root, path))
		}
		return err
	}))
	return files
}

func TestAPlanAfterAnApplyIsEmptyAndRollbackRestoresTheTree(t *testing.T) {
	p := newPool(t)
	check(t, "12", func(rt *rapid.T) {
		root := t.TempDir()
		must.Do(os.Mkdir(root+"/etc", 0o755))
		must.Do(os.WriteFile(root+"/etc/motd", []byte("the image's"), 0o640))
		var states []map[string]string
		for _, fields := range rapid.SliceOfN(anyLayer, 2, 4).Draw(rt, "layers") {
			succeeded(rt, p.run(root, layer(fields)))
			plan := p.options(root, layer(fields))
			plan.DryRun = true
			if left := succeeded(rt, agent.Run(t.Context(), plan)).Changes(); len(left) > 0 {
				rt.Fatalf("the plan after the apply has %v", left)
			}
			// A revision that comes again is listed once, at its latest place.
			now := tree(root)
			states = append(slices.DeleteFunc(states, func(then map[string]string) bool { return maps.Equal(now, then) }), now)
		}
		for back := len(states) - 2; back >= 0; back-- {
			succeeded(rt, agent.Rollback(t.Context(), p.options(root), ""))
			if diff := cmp.Diff(states[back], tree(root)); diff != "" {
				rt.Fatalf("back at state %d (-then +now):\n%s", back, diff)
			}
		}
	})
}

func TestWhiteSpaceAroundASecretInAFileIsKeptWithAWarning(t *testing.T) {
	for saved, warns := range map[string]bool{
		"planted\n": false, "planted\r\n": false, "plan ted": false,
		"planted\r": true, "planted\n\n": true, "planted\n  \n": true, "planted \n": true, " planted": true,
	} {
		p, root := newPool(t), t.TempDir()
		var log strings.Builder
		p.log.SetOutput(&log)
		must.Do(os.WriteFile(root+"/secret", []byte(saved), 0o600))
		text := "cloudProvider: {config: {aadClientSecret: {file: /secret}}}"
		succeeded(t, p.run(root, decode.Source{Name: "layer", Data: []byte(text)}))
		said := strings.Count(log.String(), "aadClientSecret: file /secret has white space")
		if warns != (said == 1) || strings.Contains(log.String(), "planted") {
			t.Errorf("for %q the log is %q", saved, log.String())
		}
	}
}
