package containerd

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"azure-node-agent/agent/host"
)

// Config is a config file and all that it imports.
type Config struct {
	// files are in the order in which containerd reads them, the main one first.
	files []file
	// program is the containerd to ask what they mean, if there is one.
	program string
}

type file struct {
	path     string
	settings table
}

// Load reads the config that has this content at mainPath. Without a program, what it means is estimated.
func Load(files host.FileReader, program, mainPath string, content []byte) (Config, error) {
	var c Config
	if canAsk {
		c.program = program
	}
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

func (c Config) main() table { return c.files[0].settings }

func (c Config) withMain(settings table) Config {
	c.files = append([]file{{c.files[0].path, settings}}, c.files[1:]...)
	return c
}

// pluginsOf goes by the full names.
func pluginsOf(t table) table {
	plugins, _ := lookup[table](withFullNames(t), "plugins")
	return plugins
}

// plain reports whether every containerd reads the files as estimate does. Releases differ on
// format 1, on files of different formats, and on an import that names a plugin before format 3.
func (c Config) plain() bool {
	format := formatOf(c.main())
	for i, f := range c.files {
		names := len(pluginsOf(f.settings)) > 0
		if formatOf(f.settings) > format || names && (format == 1 || i > 0 && formatOf(f.settings) < max(format, 3)) {
			return false
		}
	}
	return true
}

// estimate makes one table of the files, without containerd's defaults. Asking takes as long as the rest of a run.
func (c Config) estimate() table {
	merged := raised(c.main())
	for _, f := range c.files[1:] {
		imported := convert(withFullNames(without(f.settings, "version")), merged)
		for key, value := range imported {
			if items, ok := value.([]any); ok {
				earlier, _ := merged[key].([]any)
				imported[key] = slices.Concat(earlier, items)
			}
		}
		if formatOf(merged) < 3 {
			// In containerd 1, an import replaces a plugin's whole table.
			merged["plugins"] = without(pluginsOf(merged), slices.Collect(maps.Keys(pluginsOf(imported)))...)
		}
		merged = overlay(merged, imported)
	}
	return without(merged, "imports")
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

// Flaw names what makes some releases of containerd ignore or refuse part of the config, or is "".
func (c Config) Flaw() string {
	main := c.files[0]
	for _, f := range c.files {
		old, _ := lookup[bool](f.settings, inPlugin(criV2, "systemd_cgroup")...)
		switch format := formatOf(f.settings); {
		case format > formatOf(main.settings):
			return fmt.Sprintf("%s has format %d, newer than the %d of %s, which imports it",
				f.path, format, formatOf(main.settings), main.path)
		case old:
			return f.path + " has systemd_cgroup, which is only for a runtime that containerd has retired"
		}
	}
	if formatOf(main.settings) == 1 && len(pluginsOf(main.settings)) > 0 {
		return main.path + " has no version, so containerd may ignore its plugins' settings"
	}
	return ""
}
