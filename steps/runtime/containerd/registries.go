package containerd

import (
	"cmp"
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

// APIHost is where a registry really answers.
func APIHost(name string) string {
	if name == "docker.io" {
		return "registry-1.docker.io"
	}
	return name
}

// hosts is what goes in hosts.toml files.
type hosts struct {
	// mirrors are by registry, or anyRegistry.
	mirrors map[string][]mirror
	// trust is by APIHost.
	trust map[string]hostEntry
}

const anyRegistry = "*"

type mirror struct {
	url string
	// wholePath says that containerd must not add /v2 to the URL.
	wholePath bool
}

// hostEntry is a table of hosts.toml.
type hostEntry struct {
	Capabilities []string   `toml:"capabilities,omitempty"`
	CA           string     `toml:"ca,omitempty"`
	Client       [][]string `toml:"client,omitempty"`
	SkipVerify   bool       `toml:"skip_verify,omitempty"`
	OverridePath bool       `toml:"override_path,omitempty"`
}

func (h hosts) any() bool { return len(h.mirrors)+len(h.trust) > 0 }

// addRegistries puts logins in the config, and all else in files. The config's older tables for
// hosts move there too: beside them containerd reads no such files, and containerd 2 takes no CA in them.
func (r *request) addRegistries(now table, registries map[string]Registry, configDir string) error {
	soFar := overlay(now, r.wanted)
	listed, _ := lookup[string](soFar, inCRI(now, "registry", "config_path")...)
	dir, _, _ := strings.Cut(listed, ":")
	if dir == "" || BelongsToImage(dir) {
		dir = path.Join(configDir, "certs.d")
		listed = strings.TrimSuffix(dir+":"+listed, ":")
	}
	all, added := hostsIn(soFar), table{}
	hasTables := all.any()
	r.files = map[string][]byte{}
	for name, registry := range registries {
		if registry.Username != "" {
			login := table{"username": registry.Username, "password": registry.Password.Reveal()}
			put(added, login, "configs", APIHost(name), "auth")
		}
		if len(registry.Mirrors) > 0 {
			all.mirrors[name], added["config_path"] = nil, listed
		}
		for _, address := range registry.Mirrors {
			all.mirrors[name] = append(all.mirrors[name], mirror{address, strings.Contains(address, "/v2/")})
		}
		if registry.CA != nil || registry.SkipVerify {
			trust := all.trust[APIHost(name)]
			if trust.SkipVerify = registry.SkipVerify; registry.CA != nil {
				trust.CA = path.Join(dir, name, "ca.crt")
				r.files[trust.CA] = registry.CA
			}
			all.trust[APIHost(name)], added["config_path"] = trust, listed
		}
	}
	if len(added) > 0 {
		r.wanted = set(r.wanted, inCRI(now, "registry"), added)
	}
	if added["config_path"] == nil {
		return nil
	}
	if r.dropsHostTables = hasTables; hasTables {
		r.wanted = withoutHostTables(r.wanted)
	}
	for _, name := range slices.Concat(slices.Collect(maps.Keys(all.mirrors)), slices.Collect(maps.Keys(all.trust))) {
		if name == APIHost("docker.io") {
			name = "docker.io"
		}
		content, err := all.file(name)
		if err != nil {
			return err
		}
		r.files[path.Join(dir, strings.ReplaceAll(name, anyRegistry, "_default"), "hosts.toml")] = content
	}
	return nil
}

// file writes its tables one at a time, because their order is the order of trial.
func (h hosts) file(name string) ([]byte, error) {
	own, err := encode(h.trust[APIHost(name)])
	if err != nil {
		return nil, err
	}
	// Containerd 1 wants the host table even when it is empty.
	content := fmt.Appendf(nil, "%s%s\n[host]\n", host.Banner, own)
	mirrors, listed := h.mirrors[name]
	if !listed {
		mirrors = h.mirrors[anyRegistry]
	}
	for _, mirror := range mirrors {
		address, err := url.Parse(mirror.url)
		if err != nil {
			return nil, fmt.Errorf("a mirror of %s is no URL", name)
		}
		entry := h.trust[APIHost(address.Host)]
		entry.Capabilities, entry.OverridePath = []string{"pull", "resolve"}, mirror.wholePath
		settings, err := encode(entry)
		if err != nil {
			return nil, err
		}
		content = fmt.Appendf(content, "\n[host.%q]\n%s", address.String(), settings)
	}
	return content, nil
}

// hostsIn reads the older tables: registry.mirrors, and tls in registry.configs.
func hostsIn(t table) hosts {
	found := hosts{map[string][]mirror{}, map[string]hostEntry{}}
	mirrors, _ := lookup[table](t, inCRI(t, "registry", "mirrors")...)
	for name := range mirrors {
		entry, _ := mirrors[name].(table)
		found.mirrors[name] = nil
		for _, address := range texts(entry, "endpoint") {
			if !strings.Contains(address, "://") {
				address = defaultScheme(address) + address
			}
			next := mirror{address, strings.Count(strings.TrimSuffix(address, "/"), "/") > 2}
			if !slices.Contains(found.mirrors[name], next) {
				found.mirrors[name] = append(found.mirrors[name], next)
			}
		}
	}
	configs, _ := lookup[table](t, inCRI(t, "registry", "configs")...)
	for name := range configs {
		tls, stated := lookup[table](configs, name, "tls")
		if !stated {
			continue
		}
		var trust hostEntry
		trust.CA, _ = lookup[string](tls, "ca_file")
		trust.SkipVerify, _ = lookup[bool](tls, "insecure_skip_verify")
		if certificate, _ := lookup[string](tls, "cert_file"); certificate != "" {
			key, _ := lookup[string](tls, "key_file")
			trust.Client = [][]string{{certificate, cmp.Or(key, certificate)}}
		}
		found.trust[APIHost(name)] = trust
	}
	return found
}

func defaultScheme(address string) string {
	if u, err := url.Parse("//" + address); err == nil &&
		slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, u.Hostname()) {
		return "http://"
	}
	return "https://"
}

// withoutHostTables leaves out what hostsIn reads.
func withoutHostTables(t table) table {
	at := inCRI(t, "registry")
	registry, stated := lookup[table](t, at...)
	if !stated {
		return t
	}
	rest := without(registry, "mirrors", "configs")
	configs, _ := lookup[table](registry, "configs")
	for name := range configs {
		if entry, _ := configs[name].(table); len(without(entry, "tls")) > 0 {
			put(rest, without(entry, "tls"), "configs", name)
		}
	}
	// Tables merge, so the old one must first give way to something else.
	return set(set(t, at, false), at, rest)
}

func holdsCredentials(t table) bool {
	registry, _ := lookup[table](t, inCRI(t, "registry")...)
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

// HoldsCredentials reports whether a registry's login or header is in the files.
func (c Config) HoldsCredentials() bool {
	return slices.ContainsFunc(c.files, func(f file) bool {
		return holdsCredentials(convert(withFullNames(f.settings), nil))
	})
}
