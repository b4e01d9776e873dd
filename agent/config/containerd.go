package config

import (
	"maps"
	"slices"
	"strings"
)

// Containerd is merged into the image's containerd config.
type Containerd struct {
	ConfigFile   string              `json:"configFile,omitempty" jsonschema:"The file that the image's containerd reads. Default: /etc/containerd/config.toml."`
	CgroupDriver CgroupDriver        `json:"cgroupDriver,omitempty" jsonschema:"The default runtime's cgroup driver. Kubelet follows it. Default: the image's."`
	SandboxImage string              `json:"sandboxImage,omitempty" jsonschema:"The pause image. Default: the image's."`
	Registries   map[string]Registry `json:"registries,omitempty" jsonschema:"Mirrors, trust and credentials, by host or host:port."`
	Config       map[string]any      `json:"config,omitempty" jsonschema:"Any other settings of config.toml, written as YAML. Tables merge; values and lists replace."`
}

// CgroupDriver is who manages containers' cgroups.
type CgroupDriver string

func (CgroupDriver) choices() []string { return []string{"systemd", "cgroupfs"} }

// Registry says how to reach one registry host.
type Registry struct {
	Mirrors    []string `json:"mirrors,omitempty" jsonschema:"URLs to try in order, before the registry itself. A mirror's trust and credentials go in an entry for its own host."`
	CA         Value    `json:"ca,omitzero" jsonschema:"A certificate authority to trust for this host."`
	SkipVerify bool     `json:"skipVerify,omitempty" jsonschema:"Accept any certificate from this host."`
	Username   string   `json:"username,omitempty" jsonschema:"The user for pulls that bring no credentials."`
	Password   Value    `json:"password,omitzero" config:"secret" jsonschema:"That user's password or token."`
}

func (d *Containerd) validate(c *NodeConfig, at Field) Findings {
	found := matching(c, at.Child("configFile"), d.ConfigFile, absolutePath, "an absolute path")
	for _, name := range slices.Sorted(maps.Keys(d.Registries)) {
		if u := parseURL("https://" + name); u == nil || u.Host != name {
			found = append(found, c.Errorf(at.Child("registries"), "must be keyed by host or host:port, such as docker.io, with no scheme, user, path or wildcard"))
		}
	}
	for _, key := range []string{"version", "imports"} {
		if _, set := d.Config[key]; set {
			found = append(found, c.Errorf(at.Child("config", key), "is the image's to set; remove it"))
		}
	}
	return append(found, refuseCredentials(c, at.Child("config"), d.Config)...)
}

// refuseCredentials keeps secrets out of settings that are shown as they are.
func refuseCredentials(c *NodeConfig, at Field, settings map[string]any) (found Findings) {
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if inner, ok := settings[key].(map[string]any); ok {
			found = append(found, refuseCredentials(c, at.Child(key), inner)...)
		} else if slices.Contains([]string{"password", "auth", "identitytoken", "authorization"}, strings.ToLower(key)) {
			found = append(found, c.Errorf(at.Child(key), "would not be kept secret here; use username and password in containerd.registries"))
		}
	}
	return found
}

func (r *Registry) validate(c *NodeConfig, at Field) Findings {
	found := checkPEM(c, at.Child("ca"), r.CA)
	for i, mirror := range r.Mirrors {
		if u := parseURL(mirror); u == nil || u.Scheme != "https" && u.Scheme != "http" || u.User != nil {
			found = append(found, c.Errorf(at.Child("mirrors").Index(i), "must be a URL with no user, such as https://mirror.example.com"))
		} else if slices.Index(r.Mirrors, mirror) < i {
			found = append(found, c.Errorf(at.Child("mirrors").Index(i), "is listed twice"))
		}
	}
	if (r.Username != "") != r.Password.IsSet() {
		found = append(found, c.Errorf(at, "needs both username and password, or neither"))
	}
	return found
}
