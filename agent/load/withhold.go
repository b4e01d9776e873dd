package load

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/plaintext"
)

// A secret that is left out becomes {file: notKeptPath}, or notKept where only text may stand.
// The config stays valid, and whatever reads the secret after all gets errNotKept.
const (
	notKept     = "secret-not-kept"
	notKeptPath = "/" + notKept
)

var (
	errNotKept = fault.New(fault.Usage, "it was not kept: a node that has joined keeps no bootstrap token or "+
		"discovery file, and no cloud credential that it does not use").Fix("give `agent run` a new one")

	tokenShape = regexp.MustCompile(`\b[a-z0-9]{6}\.[a-z0-9]{16}\b`)
	secretName = regexp.MustCompile(`(?i)secret|password|token`)
)

// use is what a secret is for, if it is of a kind that a node may do without.
type use string

const (
	forAnything use = ""
	forJoining  use = "joining"
	forCloud    use = "cloud"
)

// useOf knows the fields of NodeConfig and of kubeadm's documents.
func useOf(field config.Field) use {
	if len(field) == 0 {
		return forAnything
	}
	switch section, name := field[0], field[len(field)-1]; {
	case slices.Contains([]string{"token", "tlsBootstrapToken", "discoveryToken"}, name) &&
		(len(field) == 1 || section == "discovery" || section == "bootstrapTokens"):
		return forJoining
	case section != "cloudProvider":
	case len(field) == 2 && name == "clientCert":
		return forCloud
	case len(field) == 3 && field[1] == "config":
		if key, known := config.LookupCloudKey(name); key.Credential || !known && secretName.MatchString(name) {
			return forCloud
		}
	}
	return forAnything
}

// usesOf says what each referenced file and variable is for. One with two uses is for anything.
func usesOf(cfg *config.NodeConfig) map[config.Value]use {
	uses := map[config.Value]use{}
	for _, reference := range cfg.References() {
		source, purpose := config.Value{File: reference.Value.File, Env: reference.Value.Env}, useOf(reference.Field)
		if earlier, seen := uses[source]; seen && earlier != purpose {
			purpose = forAnything
		}
		uses[source] = purpose
	}
	if cfg.Discovery != nil && cfg.Discovery.File != nil {
		uses[config.Value{File: cfg.Discovery.File.KubeConfigPath}] = forJoining
	}
	return uses
}

// WithoutToken is the request for a node that has joined: it keeps no bootstrap token and no
// discovery file, now or after later loads. It gives the same revision.
func (r Request) WithoutToken() Request {
	r.Kept.NoToken = true
	return r.withhold()
}

// WithoutCloudCredentials is the request for a node that is not to have any. It gives the same
// revision, and keeps none until it gives another.
func (r Request) WithoutCloudCredentials() Request {
	r.Kept.NoCloudCredentials = true
	return r.withhold()
}

func (k kept) withholds(purpose use) bool {
	return purpose == forJoining && k.NoToken || purpose == forCloud && k.NoCloudCredentials
}

func (r Request) withhold() Request {
	if !r.Kept.NoToken && !r.Kept.NoCloudCredentials {
		return r
	}
	if r.Kept.NoToken {
		r.Join = r.Join.withoutTokens()
	}
	k := r.Kept.clone()
	k.CSE = k.withholdInLayers(k.CSE)
	for _, all := range []map[string]saved{k.Configs, k.Files, k.Variables} {
		for name, one := range all {
			if one.Layers = k.withholdInLayers(one.Layers); k.withholds(one.For) {
				one.Content, one.Withheld = nil, true
			}
			all[name] = one
		}
	}
	r.Kept = k
	return r
}

func (k kept) withholdInLayers(layers []layer) (without []layer) {
	for _, source := range sourcesOf(layers) {
		for _, part := range partsOf(source) {
			without = append(without, layer{part.Name, part.Dir, k.withholdInText(part.Data)})
		}
	}
	return without
}

// withholdInText returns data itself if it holds nothing to withhold.
func (k kept) withholdInText(data []byte) []byte {
	text, err := plaintext.Decode(data)
	if err != nil {
		return data
	}
	documents, err := parseAll(text)
	if err != nil {
		// It does not load, so nothing in it has a meaning to preserve.
		return tokenShape.ReplaceAll(text, []byte(notKept))
	}
	var out bytes.Buffer
	encoder, changed := yaml.NewEncoder(&out), false
	for _, root := range documents {
		walk(root, nil, func(n *yaml.Node, field config.Field) {
			changed = changed || tokenShape.MatchString(n.HeadComment+" "+n.LineComment+" "+n.FootComment)
			n.HeadComment, n.LineComment, n.FootComment = "", "", ""
			purpose := useOf(field)
			if n.Kind == yaml.AliasNode && purpose == forJoining {
				n = n.Alias
			}
			// "msi" is no secret, and a credential with an anchor serves elsewhere too.
			stays := purpose == forCloud && (n.Value == "msi" || n.Anchor != "")
			if k.withholds(purpose) && n.Kind == yaml.ScalarNode && n.Value != "" && n.ShortTag() != "!!null" && !stays {
				anchor := n.Anchor
				*n = *notKeptReference()
				n.Anchor, changed = anchor, true
			}
		})
		err = errors.Join(err, encoder.Encode(root))
	}
	if !changed || errors.Join(err, encoder.Close()) != nil {
		return data
	}
	return out.Bytes()
}

func parseAll(text []byte) (documents []*yaml.Node, err error) {
	// YAML lacks some of JSON's escapes and uses of tabs.
	if json.Valid(text) {
		var value any
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		if decoder.Decode(&value) == nil {
			text, _ = json.Marshal(value)
		}
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		root := new(yaml.Node)
		if err := decoder.Decode(root); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, root)
	}
}

// markWithheld makes a value whose variable was withheld say so, in place of "is not set".
func (k kept) markWithheld(cfg *config.NodeConfig) {
	mark := func(value *config.Value) {
		if k.Variables[value.Env].Withheld {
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
