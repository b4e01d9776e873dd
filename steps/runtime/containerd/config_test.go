package containerd

import (
	"encoding/json"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"azure-node-agent/agent/host"
)

const (
	mainPath = "/etc/containerd/config.toml"
	v2       = "version = 2\n"
	imports  = "imports = ['conf.d/*.toml', '/etc/containerd/config.toml']\n"
	cri      = `plugins."io.containerd.grpc.v1.cri".`
	systemd  = "containerd.runtimes.runc.options.SystemdCgroup = true\n"
)

// image has a main config and the files of conf.d, named a.toml, b.toml and so on.
type image struct {
	host.FileReader
	files fstest.MapFS
}

func (i image) ReadFile(path string) ([]byte, error) { return fs.ReadFile(i.files, path[1:]) }

func (i image) ReadDir(path string) (names []string, err error) {
	entries, err := fs.ReadDir(i.files, path[1:])
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

func load(t *testing.T, main string, dropIns ...string) Config {
	t.Helper()
	files := fstest.MapFS{}
	for i, content := range dropIns {
		files["etc/containerd/conf.d/"+string(rune('a'+i))+".toml"] = &fstest.MapFile{Data: []byte(content)}
	}
	c, err := Load(image{files: files}, mainPath, []byte(main))
	if err != nil {
		t.Fatal(err)
	}
	c.mergesPlugins = c.Version() >= 3
	return c
}

func TestCgroupDriver(t *testing.T) {
	const v3 = `plugins."io.containerd.cri.v1.runtime".`
	for name, test := range map[string]struct {
		files        []string
		driver, file string
	}{
		"no config":          {[]string{""}, Cgroupfs, "config.toml"},
		"version 1":          {[]string{"plugins.cri." + systemd}, Systemd, "config.toml"},
		"version 1's switch": {[]string{"plugins.cri.systemd_cgroup = true"}, Systemd, "config.toml"},
		"version 2":          {[]string{v2 + cri + systemd}, Systemd, "config.toml"},
		"no version line":    {[]string{cri + systemd}, Cgroupfs, "config.toml"},
		"lower case":         {[]string{v2 + cri + strings.ToLower(systemd)}, Systemd, "config.toml"},
		"another runtime": {[]string{v2 + cri + systemd + cri + "containerd.default_runtime_name = 'nvidia'"}, Cgroupfs,
			"config.toml"},
		"an import sets it":  {[]string{v2 + imports, "", cri + systemd}, Systemd, "b.toml"},
		"an import drops it": {[]string{v2 + imports + cri + systemd, cri + "sandbox_image = 'x'"}, Cgroupfs, "a.toml"},
		"version 3 merges": {[]string{"version = 3\n" + imports + v3 + systemd, v3 + "enable_cdi = true"}, Systemd,
			"config.toml"},
	} {
		driver, file := load(t, test.files[0], test.files[1:]...).CgroupDriver()
		if driver != test.driver || !strings.HasSuffix(file, "/"+test.file) {
			t.Errorf("%s: got %s from %s, want %s from %s", name, driver, file, test.driver, test.file)
		}
	}
}

func TestWith(t *testing.T) {
	mirrors := map[string]Registry{"docker.io": {Mirrors: []string{"https://m"}}}
	other := func(plugin string) table {
		return table{"plugins": table{plugin: table{"cni": table{"max_conf_num": int64(2), "ratio": json.Number("0.5")}}}}
	}
	for name, test := range map[string]struct {
		files      []string
		settings   Settings
		has, lacks string
	}{
		"no config": {[]string{""}, Settings{CgroupDriver: Systemd}, "runtime_type = 'io.containerd.runc.v2'",
			"plugins.cri"},
		"version 1": {[]string{"root = '/x'"}, Settings{Other: other(criV2)},
			"[plugins.cri.cni]\nmax_conf_num = 2\nratio = 0.5", criV2},
		"version 2": {[]string{v2}, Settings{Other: other(criV1)}, criV2, "plugins.cri"},
		"version 3": {[]string{"version = 3"}, Settings{SandboxImage: "p"},
			"images'.pinned_images]\nsandbox = 'p'", criV2},
		"a harmless import stays": {[]string{v2 + imports, "root = '/x'"}, Settings{SandboxImage: "p"}, "imports", "root"},
		"an overriding one cannot": {[]string{v2 + imports, cri + systemd}, Settings{SandboxImage: "p"},
			"SystemdCgroup = true", "imports"},
		"mirrors": {[]string{v2}, Settings{Registries: mirrors}, "config_path = '/etc/containerd/certs.d'",
			"endpoint"},
		"beside older mirrors": {[]string{v2 + cri + "registry.mirrors.x.endpoint = []"}, Settings{Registries: mirrors},
			"endpoint = ['https://m']", "config_path"},
	} {
		merged, changed, err := load(t, test.files[0], test.files[1:]...).With(test.settings)
		content, _ := merged.Main()
		if err != nil || !changed || !strings.Contains(string(content), test.has) ||
			strings.Contains(string(content), test.lacks) {
			t.Errorf("%s: changed %t, %v; want %q and no %q in\n%s", name, changed, err, test.has, test.lacks, content)
		}
		if _, changed, err := load(t, string(content), test.files[1:]...).With(test.settings); changed || err != nil {
			t.Errorf("%s: the settings are not in force after the merge: %v", name, err)
		}
	}
	for main, plugin := range map[string]string{v2: imagesV3, "version = 3": criV2, v2 + "\n": "overlayfs"} {
		if _, _, err := load(t, main).With(Settings{Other: other(plugin)}); err == nil {
			t.Errorf("%q took settings for %s, which containerd would ignore", main, plugin)
		}
	}
}

func TestMirrorsNeedNoChangeWhereTheImageNamesAFolder(t *testing.T) {
	mirrors := map[string]Registry{"docker.io": {Mirrors: []string{"https://m"}}}
	image := load(t, v2+cri+"registry.config_path = '/hosts:/etc/docker/certs.d'")
	merged, changed, err := image.With(Settings{Registries: mirrors})
	files, _ := merged.RegistryFiles(mirrors)
	if err != nil || changed || files["/hosts/docker.io/hosts.toml"] == nil {
		t.Errorf("changed %t, %v, files %q", changed, err, files)
	}
}
