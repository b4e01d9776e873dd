package containerd

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"azure-node-agent/agent/host"
)

// The cgroup drivers, by kubelet's names.
const (
	Systemd  = "systemd"
	Cgroupfs = "cgroupfs"
)

// The CRI plugin's names. Version 3 moved its runtime and image settings to plugins of their own.
const (
	criV1     = "cri"
	criV2     = "io.containerd.grpc.v1.cri"
	runtimeV3 = "io.containerd.cri.v1.runtime"
	imagesV3  = "io.containerd.cri.v1.images"
)

// Config is a config file and all that it imports.
type Config struct {
	// files are in the order in which containerd reads them, the main one first.
	files []file
	// mergesPlugins is for a containerd that merges an import's plugin settings with earlier
	// ones. Older ones replace a plugin's whole table.
	mergesPlugins bool
}

type file struct {
	path     string
	settings table
}

// Load reads the config that has this content at mainPath.
func Load(files host.FileReader, mainPath string, content []byte) (Config, error) {
	var c Config
	for pending := []string{mainPath}; len(pending) > 0; pending = pending[1:] {
		name := pending[0]
		if slices.ContainsFunc(c.files, func(f file) bool { return f.path == name }) {
			continue
		}
		var err error
		if name != mainPath {
			if content, err = files.ReadFile(name); err != nil {
				return Config{}, fmt.Errorf("an import of %s: %w", mainPath, err)
			}
		}
		settings, err := parse(name, content)
		if err != nil {
			return Config{}, err
		}
		c.files = append(c.files, file{name, settings})
		for _, pattern := range texts(settings, "imports") {
			pending = append(pending, glob(files, importPath(name, pattern))...)
		}
	}
	return c, nil
}

// importPath makes an import absolute, and spells it with slashes, which Windows takes too.
func importPath(importer, pattern string) string {
	layout := host.LayoutOf(host.Windows)
	if layout.IsAbs(importer) {
		importer, pattern = strings.ReplaceAll(importer, `\`, "/"), strings.ReplaceAll(pattern, `\`, "/")
	}
	if path.IsAbs(pattern) || layout.IsAbs(pattern) {
		return path.Clean(pattern)
	}
	return path.Join(path.Dir(importer), pattern)
}

func glob(files host.FileReader, pattern string) []string {
	if !strings.Contains(pattern, "*") {
		return []string{pattern}
	}
	var found []string
	for _, dir := range glob(files, path.Dir(pattern)) {
		names, _ := files.ReadDir(dir)
		for _, name := range names {
			if matches, _ := path.Match(path.Base(pattern), name); matches {
				found = append(found, path.Join(dir, name))
			}
		}
	}
	return found
}

// effective is the one table that containerd makes of all the files.
func (c Config) effective() table {
	merged := table{}
	for _, f := range c.files {
		next := overlay(merged, f.settings)
		for key, value := range f.settings {
			switch value := value.(type) {
			case []any:
				earlier, _ := merged[key].([]any)
				next[key] = append(slices.Clone(earlier), value...)
			case table:
				whole := key == "plugins" && !c.mergesPlugins || key == "proxy_plugins" || key == "stream_processors"
				if entries, ok := next[key].(table); ok && whole {
					maps.Copy(entries, value)
				}
			}
		}
		merged = next
	}
	delete(merged, "imports")
	return merged
}

// Version is that of the config's format.
func (c Config) Version() int {
	version, _ := lookup[int64](c.files[0].settings, "version")
	return max(int(version), 1)
}

// plugin returns the path of the table that has the CRI settings which version 3 keeps in inV3.
func (c Config) plugin(inV3 string) []string {
	switch c.Version() {
	case 1:
		return []string{"plugins", criV1}
	case 2:
		return []string{"plugins", criV2}
	}
	return []string{"plugins", inV3}
}

// lastWith returns the last file that has something at the path, or else the main one.
func (c Config) lastWith(at ...string) string {
	for _, f := range slices.Backward(c.files) {
		if _, ok := lookup[any](f.settings, at...); ok {
			return f.path
		}
	}
	return c.files[0].path
}

// driverSetting is where the default runtime's cgroup driver is chosen.
func (c Config) driverSetting() []string {
	runtimes := append(c.plugin(runtimeV3), "containerd")
	name, _ := lookup[string](c.effective(), append(runtimes, "default_runtime_name")...)
	return append(runtimes, "runtimes", cmp.Or(name, "runc"), "options", "SystemdCgroup")
}

// CgroupDriver returns the default runtime's driver, and the file that decides it.
func (c Config) CgroupDriver() (driver, decidedIn string) {
	cri, settings := c.plugin(runtimeV3), c.effective()
	for _, at := range [][]string{
		c.driverSetting(),
		slices.Concat(cri, []string{"containerd", "default_runtime", "options", "SystemdCgroup"}),
		slices.Concat(cri, []string{"systemd_cgroup"}),
	} {
		if on, set := lookup[bool](settings, at...); on {
			return Systemd, c.lastWith(at...)
		} else if set {
			return Cgroupfs, c.lastWith(at...)
		}
	}
	return Cgroupfs, c.lastWith(cri...)
}

// DisablesCRI returns the file that turns the CRI plugin off, or "".
func (c Config) DisablesCRI() string {
	for _, f := range c.files {
		for _, name := range texts(f.settings, "disabled_plugins") {
			if slices.Contains([]string{criV1, criV2, runtimeV3, imagesV3}, name) {
				return f.path
			}
		}
	}
	return ""
}
