//go:build linux

package containerd

import (
	"bytes"
	"testing"
)

// Whatever an image has, a merge is refused, or gives a file that needs no second one.
func FuzzImageConfig(f *testing.F) {
	f.Add("", "")
	f.Add(v2+cri+systemd, "")
	f.Add(v2+imports+cri+"sandbox_image = 'a'\n", v2+cri+"registry.mirrors.'a.test'.endpoint = ['https://b.test']\n")
	f.Add(v3+imports+runtime+systemd, v3+images+"registry.config_path = '/etc/certs'\n")
	f.Add("disabled_plugins = ['cri']\n[plugins.cri]\nsystemd_cgroup = true\n", "")
	settings := Settings{CgroupDriver: "systemd", SandboxImage: "pause.test/pause:1"}
	f.Fuzz(func(t *testing.T, main, dropIn string) {
		files := filesOf(map[string]string{"/etc/containerd/conf.d/a.toml": dropIn})
		image, err := Load(files, "", mainPath, []byte(main))
		if err != nil {
			return
		}
		image.Flaw()
		merged, err := image.Merge(t.Context(), settings, mainPath, nil)
		if err != nil || merged.Content == nil {
			return
		}
		if _, err := Load(files, "", mainPath, merged.Content); err != nil {
			t.Fatalf("%v in\n%s", err, merged.Content)
		}
		again, err := image.Merge(t.Context(), settings, mainPath, merged.Content)
		if err != nil || !bytes.Equal(again.Content, merged.Content) {
			t.Errorf("a second merge turns\n%s\ninto\n%s\n%v", merged.Content, again.Content, err)
		}
	})
}
