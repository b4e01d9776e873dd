package config

import (
	"maps"
	"slices"
	"strings"
)

// Containerd is merged into the image's containerd config.
type Containerd struct {
	ConfigFile   string              `json:"configFile,omitempty" form:"absolute" jsonschema:"The file that the image's containerd reads. Default: the one that its unit names, or /etc/containerd/config.toml."`
	CgroupDriver CgroupDriver        `json:"cgroupDriver,omitempty" jsonschema:"The default runtime's cgroup driver. Kubelet follows it. Default: the image's; if that names none, systemd on a new node."`
	SandboxImage string              `json:"sandboxImage,omitempty" jsonschema:"The pause image. Default: the image's."`
	Registries   map[string]Registry `json:"registries,omitempty" jsonschema:"Mirrors, trust and credentials, by host or host:port."`
	Config       map[string]any      `json:"config,omitempty" jsonschema:"Any other settings of config.toml, written as YAML in the names of any format. Tables merge; values and lists replace."`
}

// CgroupDriver is who manages containers' cgroups.
type CgroupDriver string

func (CgroupDriver) Choices() []string { return []string{"systemd", "cgroupfs"} }

// Registry says how to reach one registry host.
type Registry struct {
	Mirrors    []string `json:"mirrors,omitempty" jsonschema:"URLs to try in order, before the registry itself. A mirror's trust and credentials go in an entry for its own host."`
	CA         Value    `json:"ca,omitzero" form:"pem" jsonschema:"A certificate authority to trust for this host."`
	SkipVerify bool     `json:"skipVerify,omitempty" jsonschema:"Accept any certificate from this host."`
	Username   string   `json:"username,omitempty" jsonschema:"The user for pulls that bring no credentials."`
	Password   Value    `json:"password,omitzero" config:"secret" jsonschema:"That user's password or token."`
}

func (d *Containerd) validate(at checker) {
	for name := range d.Registries {
		at.field("registries").require(isAuthority(name) || at.field("registries", name).undecodable(),
			"must be keyed by host or host:port, such as docker.io, with no scheme, user, path or wildcard")
	}
	for _, key := range []string{"version", "imports"} {
		_, set := d.Config[key]
		at.field("config", key).require(!set, "is the image's to set; remove it")
	}
	refuseCredentials(at.field("config"), d.Config)
}

// refuseCredentials keeps secrets out of settings that are shown as they are.
func refuseCredentials(at checker, settings map[string]any) {
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if inner, ok := settings[key].(map[string]any); ok {
			refuseCredentials(at.field(key), inner)
		} else if slices.Contains([]string{"password", "auth", "identitytoken", "authorization"}, strings.ToLower(key)) {
			at.field(key).fail("would not be kept secret here; use username and password in containerd.registries")
		}
	}
}

func (r *Registry) validate(at checker) {
	seen := map[string]bool{}
	for i, mirror := range r.Mirrors {
		valid := isURL(mirror, "https", "http")
		at.item("mirrors", i).require(valid, "must be a URL with no user, such as https://mirror.example.com")
		at.item("mirrors", i).require(!seen[mirror], "is listed twice")
		seen[mirror] = valid
	}
	at.require((r.Username != "") == r.Password.IsSet(), "needs both username and password, or neither")
}
