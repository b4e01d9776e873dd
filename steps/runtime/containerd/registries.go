package containerd

import (
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/secret"
)

// Registry says how to reach one host.
type Registry struct {
	Mirrors    []string
	CA         []byte
	SkipVerify bool
	Username   string
	Password   secret.Text
}

func (r Registry) needsHostsFile() bool { return len(r.Mirrors) > 0 || r.CA != nil || r.SkipVerify }

// apiHost is where a registry really answers.
func apiHost(name string) string {
	if name == "docker.io" {
		return "registry-1.docker.io"
	}
	return name
}

func (c Config) registrySetting(keys ...string) []string {
	return slices.Concat(c.plugin(imagesV3), []string{"registry"}, keys)
}

// hostsDir returns the folder of hosts.toml files, and whether the config names it already.
func (c Config) hostsDir() (dir string, named bool) {
	if list, _ := lookup[string](c.effective(), c.registrySetting("config_path")...); list != "" {
		dir, _, _ = strings.Cut(list, ":")
		return path.Clean(dir), true
	}
	return path.Join(path.Dir(c.files[0].path), "certs.d"), false
}

// listsMirrors reports whether the config has the older tables, beside which the CRI plugin
// refuses a folder of hosts.toml files.
func (c Config) listsMirrors() bool {
	settings := c.effective()
	mirrors, _ := lookup[table](settings, c.registrySetting("mirrors")...)
	configs, _ := lookup[table](settings, c.registrySetting("configs")...)
	return len(mirrors) > 0 || slices.ContainsFunc(slices.Collect(maps.Keys(configs)), func(name string) bool {
		_, hasTLS := lookup[table](configs, name, "tls")
		return hasTLS
	})
}

func (c Config) setRegistries(top table, registries map[string]Registry) table {
	soFar := Config{files: []file{{c.files[0].path, overlay(c.effective(), top)}}}
	dir, named := soFar.hostsDir()
	inTables, added := soFar.listsMirrors(), table{}
	for _, name := range slices.Sorted(maps.Keys(registries)) {
		registry := registries[name]
		if registry.Username != "" {
			login := table{"username": registry.Username, "password": registry.Password.Reveal()}
			put(added, login, "configs", apiHost(name), "auth")
		}
		if !inTables {
			if registry.needsHostsFile() && !named {
				added["config_path"] = dir
			}
			continue
		}
		var endpoints []any
		for _, mirror := range registry.Mirrors {
			endpoints = append(endpoints, mirror)
		}
		if endpoints != nil {
			put(added, endpoints, "mirrors", name, "endpoint")
		}
		if registry.CA != nil {
			put(added, path.Join(dir, name, "ca.crt"), "configs", apiHost(name), "tls", "ca_file")
		}
		if registry.SkipVerify {
			put(added, true, "configs", apiHost(name), "tls", "insecure_skip_verify")
		}
	}
	if len(added) == 0 {
		return top
	}
	return set(top, c.registrySetting(), added)
}

// RegistryFiles returns the files that go with a config made by With, by path. Containerd reads
// them at each pull.
func (c Config) RegistryFiles(registries map[string]Registry) (map[string][]byte, error) {
	dir, _ := c.hostsDir()
	files, inTables := map[string][]byte{}, c.listsMirrors()
	for name, registry := range registries {
		if registry.CA != nil {
			files[path.Join(dir, name, "ca.crt")] = registry.CA
		}
		if registry.needsHostsFile() && !inTables {
			content, err := hostsFile(dir, name, registries)
			if err != nil {
				return nil, err
			}
			files[path.Join(dir, name, "hosts.toml")] = content
		}
	}
	return files, nil
}

// hostEntry is a table of hosts.toml.
type hostEntry struct {
	Capabilities []string `toml:"capabilities,omitempty"`
	CA           string   `toml:"ca,omitempty"`
	SkipVerify   bool     `toml:"skip_verify,omitempty"`
	OverridePath bool     `toml:"override_path,omitempty"`
}

// hostsFile writes its tables one at a time, because their order is the order of trial.
func hostsFile(dir, name string, registries map[string]Registry) ([]byte, error) {
	trust := func(name string) hostEntry {
		entry := hostEntry{SkipVerify: registries[name].SkipVerify}
		if registries[name].CA != nil {
			entry.CA = path.Join(dir, name, "ca.crt")
		}
		return entry
	}
	own, err := encode(trust(name))
	if err != nil {
		return nil, err
	}
	// Containerd 1 wants the host table even when it is empty.
	content := fmt.Appendf(nil, "%s%s\n[host]\n", host.Banner, own)
	for _, mirror := range registries[name].Mirrors {
		address, err := url.Parse(mirror)
		if err != nil {
			return nil, err
		}
		entry := trust(address.Host)
		entry.Capabilities = []string{"pull", "resolve"}
		entry.OverridePath = strings.Contains(address.Path, "/v2/")
		settings, err := encode(entry)
		if err != nil {
			return nil, err
		}
		content = fmt.Appendf(content, "\n[host.%q]\n%s", address.String(), settings)
	}
	return content, nil
}
