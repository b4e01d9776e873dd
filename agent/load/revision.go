package load

import (
	"context"
	"maps"
	"os"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/fault"
)

// Revision is a config without its secrets.
type Revision struct {
	// Name is a short hash of the config, the same on every node of a pool.
	Name string `json:"name"`
	// Config is one document. Each inline secret has a stand-in.
	Config string `json:"config"`
}

// Secrets are what a Revision lacks, by what each is for: its inline secrets, and the kept files
// and variables that it refers to. Only LoadRevision reads the values.
type Secrets map[string]string

// The keys of kept values start so.
const (
	fileKey     = "{file} "
	variableKey = "{env} "
)

// Revision splits a valid config. The secrets have no bootstrap token, and no cloud credential if
// l.Request is WithoutCloudCredentials.
func (l Loaded) Revision() (Revision, Secrets) {
	if l.document == nil {
		return Revision{}, nil
	}
	k, secrets := l.Request.Kept, Secrets{}
	k.NoToken = true
	for _, inline := range l.document.secrets {
		if !k.withholds(useOf(inline.field)) {
			secrets[inline.key] = inline.value
		}
	}
	add := func(prefix, name string, all map[string]saved) {
		if one, ok := all[name]; ok && !one.Withheld && !k.withholds(one.For) {
			secrets[prefix+name] = strconv.Quote(string(one.Content))
		}
	}
	for source := range usesOf(l.Config) {
		add(fileKey, source.File, k.Files)
		add(variableKey, source.Env, k.Variables)
	}
	return Revision{Name: l.document.name(), Config: l.document.text}, secrets
}

// LoadRevision gives an earlier config with today's secrets: those that the request yields, else
// those of fallback. If the request's config is unreadable or invalid, fallback alone serves.
func (l Loader) LoadRevision(
	ctx context.Context, request Request, revision Revision, fallback Secrets,
) (Loaded, error) {
	r := l.begin(request)
	if err := r.readInstance(); err != nil {
		return r.finish(), err
	}
	secrets := Secrets{}
	maps.Copy(secrets, fallback)
	if r.readConfig(ctx) == nil && r.Findings.Err() == nil {
		for _, inline := range r.document.secrets {
			secrets[inline.key] = inline.value
		}
	}
	r.Config, r.Findings, r.document = nil, nil, nil
	text, err := fill(revision, secrets, request.Kept.NoCloudCredentials)
	if err != nil {
		return r.finish(), err
	}
	r.Request.Kept.NoCloudCredentials = request.Kept.NoCloudCredentials
	r.revive(fallback)
	err = r.merge([]decode.Source{{Name: "revision " + revision.Name, Data: text}})
	return r.finish(), err
}

// fill puts the secrets into a revision's gaps.
func fill(revision Revision, secrets Secrets, noCloudCredentials bool) ([]byte, error) {
	root, err := parse([]byte(revision.Config))
	if err != nil {
		return nil, fault.New(fault.Usage, "revision %s is damaged: %w", revision.Name, err)
	}
	optional := kept{NoToken: true, NoCloudCredentials: noCloudCredentials}
	var missing []string
	for _, gap := range gapsIn(root) {
		value, known := secrets[gap.key]
		if n, err := parse([]byte(value)); known && err == nil {
			*gap.node = *n
		} else if !optional.withholds(useOf(gap.field)) {
			missing = append(missing, gap.field.String())
		}
	}
	if len(missing) > 0 {
		return nil, fault.New(fault.Usage, "revision %s needs %s, which today's config does not have and which was not kept",
			revision.Name, strings.Join(missing, ", ")).Fix("write that config again, with its secrets, and run `agent run`")
	}
	return yaml.Marshal(root)
}

// revive takes from fallback the files and variables that nothing else has now.
func (r *reading) revive(fallback Secrets) {
	k := r.Request.Kept
	for key, encoded := range fallback {
		text, err := strconv.Unquote(encoded)
		content := []byte(text)
		if err != nil {
			continue
		}
		if path, ok := strings.CutPrefix(key, fileKey); ok && k.Files[path].Content == nil {
			k.Files[path] = saved{Content: content, Boot: "an earlier one"}
		}
		name, ok := strings.CutPrefix(key, variableKey)
		if _, set := os.LookupEnv(name); ok && !set && k.Variables[name].Content == nil {
			k.Variables[name] = saved{Content: content}
		}
	}
}
