package kubeletconfig

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"azure-node-agent/agent/config"
)

func withPatch(suffix, content string) *config.NodeConfig {
	return &config.NodeConfig{Kubelet: config.Kubelet{Patches: strs{"kubeletconfiguration" + suffix: content}}}
}

func patchedInput(cfg *config.NodeConfig) Input {
	in := linuxInput(34, cfg)
	in.ClusterConfig = kubeadmConfig()
	in.ClusterConfig["kubeReserved"] = object{"cpu": "1", "memory": "1Gi"}
	return in
}

var patchesOfKubeReserved = []struct {
	suffix, content string
	want            any
}{
	{".yaml", "kubeReserved: {cpu: '2'}", object{"cpu": "2", "memory": "1Gi"}},
	{"+strategic.yaml", "kubeReserved: {$patch: replace, pid: '9'}", object{"pid": "9"}},
	{"0+merge.json", `{"kubeReserved": {"cpu": null}}`, object{"memory": "1Gi"}},
	{"+merge.yaml", "---\nkubeReserved: null\n---\n# nothing\n---\nkubeReserved: {pid: '9'}", object{"pid": "9"}},
	{"+json.yaml", "- {op: move, from: /kubeReserved/cpu, path: /kubeReserved/pid}", object{"pid": "1", "memory": "1Gi"}},
}

func TestPatchesApplyToTheClustersConfig(t *testing.T) {
	for _, test := range patchesOfKubeReserved {
		cfg := withPatch(test.suffix, test.content)
		if found := Validate(cfg, nil, false); len(found) > 0 {
			t.Errorf("%s: %v", test.content, found)
		}
		if diff := cmp.Diff(test.want, fileOf(t, render(t, patchedInput(cfg)))["kubeReserved"]); diff != "" {
			t.Errorf("%s:\n%s", test.content, diff)
		}
	}
}

func TestABadPatchIsNamed(t *testing.T) {
	for _, test := range [][3]string{
		{"+jsn.yaml", "maxPods: 1", "must be named"},
		{".yaml", "- {op: add}", "must be a map"},
		{"+json.yaml", "maxPods: 1", "must be a list of operations"},
		{".yaml", "maxPods: lots", "gives maxPods a string"},
		{"+json.yaml", "[{op: remove, path: /nothing}]", "does not apply"},
		{"+json.yaml", "[{op: replace, path: ''}]", "its replace has no value"},
		{".yaml", "$retainKeys: [maxPods]", "no directive but $patch"},
	} {
		cfg := withPatch(test[0], test[1])
		err := Validate(cfg, nil, false).Err()
		if err == nil {
			_, err = Render(patchedInput(cfg))
		}
		if err == nil || !strings.Contains(err.Error(), test[2]) || !strings.Contains(err.Error(), test[0]) {
			t.Errorf("%s: got %v, want %q", test[1], err, test[2])
		}
	}
}

func FuzzPatches(f *testing.F) {
	for _, test := range patchesOfKubeReserved {
		f.Add(test.suffix, test.content)
	}
	f.Add("+json.json", `[{"op": "replace", "path": "", "value": null}, {"op": "test", "path": "/a"}, null]`)
	f.Fuzz(func(t *testing.T, suffix, content string) {
		cfg := withPatch(suffix, content)
		if Validate(cfg, nil, false).Err() != nil {
			return
		}
		first, err := Render(patchedInput(cfg))
		if err != nil {
			return
		}
		if kind := fileOf(t, first)["kind"]; kind != configKind {
			t.Errorf("the file's kind is %v", kind)
		}
		if diff := cmp.Diff(first, render(t, patchedInput(cfg))); diff != "" {
			t.Errorf("a second rendering differs:\n%s", diff)
		}
	})
}
