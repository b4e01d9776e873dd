package host

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestKubeadmVariablesComeOnlyWhereTheyCostNoRestart(t *testing.T) {
	const dropIn, environment = "/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf", "/etc/default/kubelet"
	const fromDeb, fromRPM = "EnvironmentFile=-/etc/default/kubelet\n", "EnvironmentFile=-/etc/sysconfig/kubelet\n"
	without := Banner + "KUBELET_CONFIG=\"--v=2\"\n"
	with := Banner + "KUBELET_CONFIG=\"--v=2\"\nKUBELET_CONFIG_ARGS=\"\"\nKUBELET_EXTRA_ARGS=\"--v=2\"\n" +
		"KUBELET_KUBEADM_ARGS=\"\"\nKUBELET_KUBECONFIG_ARGS=\"\"\n"
	for name, c := range map[string]struct{ dropIn, onDisk, want string }{
		"an image without kubeadm":          {"", "", without},
		"a drop-in that reads another file": {fromRPM, "", without},
		"a first run":                       {fromDeb, "KUBELET_EXTRA_ARGS=\n", with},
		"a second run":                      {fromDeb, with, with},
		"a node that runs without them":     {fromDeb, without, without},
	} {
		root, layout := t.TempDir(), LayoutOf(Linux)
		for path, content := range map[string]string{dropIn: c.dropIn, environment: c.onDisk} {
			path = filepath.Join(root, path)
			if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		view := View{Layout: layout, Files: Disk{Layout: layout, Root: root}}
		files := view.ServiceFiles(Program{Name: "kubelet", Args: strings.Fields("--v=2")})
		if got := string(files[0].Content); got != c.want {
			t.Errorf("%s: got\n%swant\n%s", name, got, c.want)
		}
	}
}
