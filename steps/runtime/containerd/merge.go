package containerd

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// Settings is what to change in the image's config.
type Settings struct {
	CgroupDriver, SandboxImage string
	Registries                 map[string]Registry
	// Other is a tree of JSON values, with plugins named as in any version of the format.
	Other map[string]any
}

// With returns the config with the settings in force, and whether that differs from c.
// Its main file keeps its imports, unless they would override a setting: then it absorbs them.
func (c Config) With(settings Settings) (merged Config, changed bool, err error) {
	main := c.files[0]
	if len(main.settings) == 0 {
		// Containerd 2 warns of version 1, and every containerd since 1.3 reads version 2.
		main.settings = table{"version": int64(2)}
		c.files = []file{main}
	}
	top, err := c.tableOf(settings)
	if err != nil {
		return c, false, err
	}
	wanted := overlay(c.effective(), top)
	if reflect.DeepEqual(wanted, c.effective()) {
		return c, false, nil
	}
	merged = c
	merged.files = append([]file{{main.path, overlay(main.settings, top)}}, c.files[1:]...)
	if !reflect.DeepEqual(merged.effective(), wanted) {
		merged.files = []file{{main.path, wanted}}
	}
	return merged, true, nil
}

func (c Config) tableOf(settings Settings) (table, error) {
	// A trip through TOML gives the values the types that the image's have.
	encoded, err := encode(settings.Other)
	if err != nil {
		return nil, err
	}
	top, err := parse("containerd.config", encoded)
	if err != nil {
		return nil, err
	}
	if plugins, ok := top["plugins"].(table); ok {
		if top["plugins"], err = c.renamePlugins(plugins); err != nil {
			return nil, err
		}
	}
	if image := settings.SandboxImage; image != "" && c.Version() >= 3 {
		top = set(top, append(c.plugin(imagesV3), "pinned_images", "sandbox"), image)
	} else if image != "" {
		top = set(top, append(c.plugin(imagesV3), "sandbox_image"), image)
	}
	top = c.setRegistries(top, settings.Registries)
	soFar := Config{files: []file{{settings: overlay(c.effective(), top)}}}
	if now, _ := soFar.CgroupDriver(); settings.CgroupDriver != "" && settings.CgroupDriver != now {
		top = set(top, soFar.driverSetting(), settings.CgroupDriver == Systemd)
	}
	return c.keepRuntimeType(top), nil
}

// keepRuntimeType restates runc's type, whose default containerd 1 forgets once runc has a table.
func (c Config) keepRuntimeType(top table) table {
	runc := append(c.plugin(runtimeV3), "containerd", "runtimes", "runc")
	if _, touched := lookup[table](top, runc...); touched {
		if stated, _ := lookup[string](overlay(c.effective(), top), append(runc, "runtime_type")...); stated == "" {
			return set(top, append(runc, "runtime_type"), "io.containerd.runc.v2")
		}
	}
	return top
}

// renamePlugins names plugins as this version of the format does, since containerd ignores others.
func (c Config) renamePlugins(plugins table) (table, error) {
	renamed := table{}
	for _, name := range slices.Sorted(maps.Keys(plugins)) {
		settings, ok := plugins[name].(table)
		if !ok {
			return nil, fmt.Errorf("plugins.%q must be a table of settings", name)
		}
		if name == criV1 {
			name = criV2
		}
		parts := strings.SplitN(name, ".", 5)
		switch {
		case c.Version() < 3 && (name == runtimeV3 || name == imagesV3):
			return nil, fmt.Errorf("the image's config is version %d, which has the settings of %q in %q",
				c.Version(), name, criV2)
		case c.Version() >= 3 && name == criV2 && slices.ContainsFunc(slices.Collect(maps.Keys(settings)), movedInV3):
			return nil, fmt.Errorf("the image's config is version %d, "+
				"which has runtime settings in %q and image settings in %q, not in %q", c.Version(), runtimeV3, imagesV3, criV2)
		case c.Version() == 1:
			name = parts[len(parts)-1]
		case len(parts) < 5:
			return nil, fmt.Errorf("plugin %q needs its full name, such as %q", name, criV2)
		}
		renamed = overlay(renamed, table{name: settings})
	}
	return renamed, nil
}

// movedInV3 is true of all the CRI plugin's settings but those of its streaming server.
func movedInV3(key string) bool {
	return !strings.Contains(key, "stream") && key != "disable_tcp_service"
}

// Main returns the content of the main file.
func (c Config) Main() ([]byte, error) { return encode(c.files[0].settings) }

// Whole returns the content of one file that means the same as all of them.
func (c Config) Whole() ([]byte, error) { return encode(c.effective()) }

// dependsOnRelease reports whether mergesPlugins makes a difference to this config.
func (c Config) dependsOnRelease() bool {
	other := c
	other.mergesPlugins = !c.mergesPlugins
	return len(c.files) > 1 && !reflect.DeepEqual(c.effective(), other.effective())
}

// HoldsCredentials reports whether a registry login or header is among the settings.
func (c Config) HoldsCredentials() bool {
	registry, _ := lookup[table](c.effective(), append(c.plugin(imagesV3), "registry")...)
	configs, _ := lookup[table](registry, "configs")
	for host := range configs {
		if auth, _ := lookup[table](configs, host, "auth"); len(auth) > 0 {
			return true
		}
	}
	auths, _ := lookup[table](registry, "auths")
	headers, _ := lookup[table](registry, "headers")
	return len(auths)+len(headers) > 0
}

func encode[T any](value T) ([]byte, error) {
	var out bytes.Buffer
	err := toml.NewEncoder(&out).SetMarshalJSONNumbers(true).Encode(value)
	return out.Bytes(), err
}
