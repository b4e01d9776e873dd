package load

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"azure-node-agent/agent/config"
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

// EditFrom is a short hash of the settings that differ between the two. Nodes whose own layers give them other
// revisions still agree on it. It is empty if none differs, or the earlier config is not known.
func (r Revision) EditFrom(earlier Revision) string {
	was, is := earlier.lines(), r.lines()
	if earlier.Config == "" || was.Equal(is) {
		return ""
	}
	removed, added := sets.List(was.Difference(is)), sets.List(is.Difference(was))
	return fmt.Sprintf("%.5x", sha256.Sum256(fmt.Append(nil, removed, added)))
}

func (r Revision) lines() sets.Set[string] {
	lines := sets.New[string]()
	for field, n := range settings(parse(r.Config)) {
		lines.Insert(lineOf(field, n))
	}
	return lines.Delete("")
}

// Secrets are what a Revision lacks, by what each is for: its inline secrets, and the kept files
// and variables that it refers to. Only LoadRevision reads the values.
type Secrets map[string]string

// doesWithout reports whether no revision is to have such a secret.
func (r Request) doesWithout(purpose use) bool {
	return purpose == forJoining || purpose == forCloud && r.NoCloudCredentials
}

// Revision splits a valid config. The secrets have no bootstrap token, and no cloud credential if
// l.Request is WithoutCloudCredentials.
func (l Loaded) Revision() (Revision, Secrets) {
	secrets := Secrets{}
	for _, inline := range l.inline {
		if inline.value != "" && !l.Request.doesWithout(useOf(inline.field)) {
			secrets[inline.key] = inline.value
		}
	}
	for key := range usesOf(l.Config) {
		if one, ok := l.Request.Kept[key]; ok && !one.Withheld && !l.Request.doesWithout(one.For) {
			secrets[key] = strconv.Quote(string(one.Content))
		}
	}
	return l.revision, secrets
}

// Tokens returns the bootstrap tokens that are at hand, by field.
func (l Loaded) Tokens() Secrets {
	tokens := Secrets{}
	resolver := config.Resolver{ReadFile: func(path string) ([]byte, error) { return l.ReadFile(l.host, path) }}
	for _, reference := range l.Config.References() {
		if useOf(reference.Field) != forJoining || reference.Value.File != "" && isPipe(l.locate(reference.Value.File)) {
			continue
		}
		if token, err := resolver.Secret(context.Background(), reference.Value); err == nil {
			tokens[reference.Field.String()] = token.Reveal()
		}
	}
	return tokens
}

// LoadRevision gives an earlier config with today's secrets: those that the request yields, else
// those of fallback. If the request's config is unreadable or invalid, fallback alone serves.
func (l Loader) LoadRevision(
	ctx context.Context, request Request, revision Revision, fallback Secrets,
) (Loaded, error) {
	r, err := l.begin(request)
	if err != nil {
		return r.Loaded, err
	}
	// A request from state format 1 does not say that it is an earlier run's.
	r.repeats = true
	today := Secrets{}
	if r.readConfig(ctx) == nil && r.Findings.Err() == nil {
		for _, inline := range r.inline {
			today[inline.key] = inline.value
		}
		// A key of azure.json may have looked like a secret only with its earlier text.
		for field, n := range settings(parse(r.revision.Config)) {
			if isCloudSetting(field, n) {
				today[field.String()] = textOf(n)
			}
		}
	}
	var missing []string
	root := parse(revision.Config)
	for _, gap := range gapsIn(root) {
		if value := cmp.Or(today[gap.key], fallback[gap.key], today[gap.field.String()]); value != "" {
			*gap.node = *parse(value)
		} else if !request.doesWithout(useOf(gap.field)) {
			missing = append(missing, gap.field.String())
		}
	}
	if len(missing) > 0 {
		return r.Loaded, fault.New(fault.Usage,
			"revision %s needs %s, which today's config does not have and which was not kept",
			revision.Name, strings.Join(missing, ", ")).Fix("write that config again, with its secrets, and run `agent run`")
	}
	r.revive(fallback)
	r.merge([]decode.Source{{Name: "revision " + revision.Name, Built: root}})
	return r.Loaded, nil
}

// revive takes from fallback the files and variables that nothing else has now.
func (r *reading) revive(fallback Secrets) {
	for key, quoted := range fallback {
		name, isVariable := strings.CutPrefix(key, variableKey)
		_, isSet := os.LookupEnv(name)
		text, err := strconv.Unquote(quoted)
		if err == nil && r.known[key].Content == nil && (isVariable && !isSet || strings.HasPrefix(key, fileKey)) {
			r.known[key] = saved{Content: []byte(text), Boot: "an earlier one"}
		}
	}
}
