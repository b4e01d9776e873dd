package load

import (
	"maps"
	"regexp"
	"slices"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
)

// A secret that is left out becomes {file: notKeptPath}, or notKept where only text may stand.
// The config stays valid, and whatever reads the secret after all gets errNotKept.
const (
	notKept          = "secret-not-kept"
	notKeptPath      = "/" + notKept
	notKeptReference = "{file: " + notKeptPath + "}"
)

var errNotKept = fault.New(fault.Usage, "it was not kept: a node that has joined keeps no bootstrap token or "+
	"discovery file, and no cloud credential that it does not use").Fix("give `agent run` a new one")

// use is what a secret is for, if it is of a kind that a node may do without.
type use string

const (
	forAnything use = ""
	forJoining  use = "joining"
	forCloud    use = "cloud"
)

var secretName = regexp.MustCompile(`(?i)secret|password|token`)

func useOf(field config.Field) use {
	switch name := field[len(field)-1]; {
	case field[0] == "discovery" && (name == "token" || name == "tlsBootstrapToken"):
		return forJoining
	case field[0] != "cloudProvider":
	case len(field) == 2 && name == "clientCert":
		return forCloud
	case len(field) == 3 && field[1] == "config":
		if key, known := config.LookupCloudKey(name); key.Credential || !known && secretName.MatchString(name) {
			return forCloud
		}
	}
	return forAnything
}

// usesOf says, by key, what each referenced file and variable is for. One with two uses is for anything.
func usesOf(cfg *config.NodeConfig) map[string]use {
	uses := map[string]use{}
	for _, reference := range cfg.References() {
		key, purpose := fileKey+reference.Value.File, useOf(reference.Field)
		if reference.Value.Env != "" {
			key = variableKey + reference.Value.Env
		}
		if earlier, seen := uses[key]; seen && earlier != purpose {
			purpose = forAnything
		}
		uses[key] = purpose
	}
	if cfg.Discovery != nil && cfg.Discovery.File != nil {
		uses[fileKey+cfg.Discovery.File.KubeConfigPath] = forJoining
	}
	return uses
}

// WithoutToken is the request for a node that has joined: it holds no bootstrap token and no
// discovery file. It gives the same revision.
func (r Request) WithoutToken() Request { return r.without(forJoining) }

// WithoutCloudCredentials is the request for a node that is not to have any. It gives the same revision.
func (r Request) WithoutCloudCredentials() Request {
	r.NoCloudCredentials = true
	return r.without(forCloud)
}

func (r Request) without(purpose use) Request {
	r.Kept = maps.Clone(r.Kept)
	for key, one := range r.Kept {
		if one.Layers = slices.Clone(one.Layers); one.For == purpose {
			one.Content, one.Withheld = nil, true
		}
		for i := range one.Layers {
			root := parse(one.Layers[i].YAML)
			for field, n := range settings(root) {
				// "msi" is no secret, and a null removes one.
				if useOf(field) == purpose && n.Value != "" && n.Value != "msi" && n.ShortTag() != "!!null" {
					*n = *parse(notKeptReference)
				}
			}
			one.Layers[i].YAML = textOf(root)
		}
		r.Kept[key] = one
	}
	return r
}

// markWithheld makes a value whose variable was withheld say so, in place of "is not set".
func (k kept) markWithheld(cfg *config.NodeConfig) {
	mark := func(value *config.Value) {
		if k[variableKey+value.Env].Withheld {
			*value = config.Value{File: notKeptPath}
		}
	}
	if discovery := cfg.Discovery; discovery != nil {
		if mark(&discovery.TLSBootstrapToken); discovery.BootstrapToken != nil {
			mark(&discovery.BootstrapToken.Token)
		}
	}
	mark(&cfg.CloudProvider.ClientCert)
	for name, setting := range cfg.CloudProvider.Config {
		mark(&setting.Value)
		cfg.CloudProvider.Config[name] = setting
	}
}
