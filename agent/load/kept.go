package load

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/config/userdata"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/plaintext"
)

var (
	lostAtReboot = regexp.MustCompile(`^/(run|var/run|tmp|dev/shm)/`)
	// descriptor matches the names that mean another file in each process.
	descriptor = regexp.MustCompile(`^(-$|/dev/stdin$|/dev/fd/|/proc/self/)`)
)

// kept is what a run read that a later one may not be able to.
type kept struct {
	// Repeat is set if this process's environment and working directory are not the run's.
	Repeat bool `json:"repeat,omitempty"`
	// Dir is the run's working directory, for a relative --discovery-file.
	Dir string `json:"dir,omitempty"`
	// CSE is what aks-engine's inputs were converted to.
	CSE       []layer          `json:"cse,omitempty"`
	Configs   map[string]saved `json:"configs,omitempty"`
	Files     map[string]saved `json:"files,omitempty"`
	Variables map[string]saved `json:"variables,omitempty"`

	// Revision names the latest valid config.
	Revision           string `json:"revision,omitempty"`
	NoToken            bool   `json:"noToken,omitempty"`
	NoCloudCredentials bool   `json:"noCloudCredentials,omitempty"`
}

// saved is the content of a file or variable, or the layers of a config source.
type saved struct {
	Content plaintext.Bytes `json:"content,omitempty"`
	Layers  []layer         `json:"layers,omitempty"`
	// Once marks what came from a pipe.
	Once bool `json:"once,omitempty"`
	// Boot is the latest boot in which the file was there.
	Boot string `json:"boot,omitempty"`
	For  use    `json:"for,omitempty"`
	// Withheld is set once Content has been removed because of what it is for.
	Withheld bool `json:"withheld,omitempty"`
}

type layer struct {
	Name string          `json:"name"`
	Dir  string          `json:"dir,omitempty"`
	Data plaintext.Bytes `json:"data"`
}

func sourcesOf(layers []layer) (sources []decode.Source) {
	for _, l := range layers {
		sources = append(sources, decode.Source{Name: l.Name, Dir: l.Dir, Data: l.Data})
	}
	return sources
}

// clone returns a copy whose maps can be written to.
func (k kept) clone() kept {
	for _, all := range []*map[string]saved{&k.Configs, &k.Files, &k.Variables} {
		earlier := *all
		*all = map[string]saved{}
		maps.Copy(*all, earlier)
	}
	return k
}

func networkEnvironment() map[string]string {
	variables := map[string]string{}
	for _, name := range []string{
		"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR",
	} {
		if value, set := os.LookupEnv(name); set {
			variables[name] = value
		}
	}
	return variables
}

// isPipe reports whether only this process can read the source, or only once.
func isPipe(name string) bool {
	info, err := os.Stat(name)
	return descriptor.MatchString(name) || err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

// readSource reads a named config, or takes its copy if it was a pipe or a reboot has taken it.
func (r *reading) readSource(name string) ([]decode.Source, error) {
	path, configs := absolute(name), r.Request.Kept.Configs
	earlier, known := configs[path]
	if earlier.Once && earlier.Layers == nil {
		return nil, fault.New(fault.Usage, "the latest run could not read %s", name).Fix("run `agent run` again")
	} else if earlier.Once {
		return sourcesOf(earlier.Layers), nil
	}
	now := saved{Once: isPipe(path)}
	sources, err := readLive(name)
	// A folder may have been made again, empty.
	gone := errors.Is(err, fs.ErrNotExist) || err == nil && len(sources) == 0
	switch {
	case now.Once:
		for _, source := range sources {
			now.Layers = append(now.Layers, layer{source.Name, absolute("."), source.Data})
		}
		configs[path] = now
	case gone && known && earlier.Boot != r.boot:
		return sourcesOf(earlier.Layers), nil
	case gone:
		delete(configs, path)
	case err == nil && lostAtReboot.MatchString(path):
		for _, source := range sources {
			now.Layers = append(now.Layers, layer{absolute(source.Name), absolute(source.Dir), source.Data})
		}
		configs[path] = saved{Layers: now.Layers, Boot: r.boot}
	}
	return sources, err
}

func readLive(name string) ([]decode.Source, error) {
	if name != "-" {
		return decode.ReadSources(name)
	}
	source, err := decode.ReadSource("standard input", os.Stdin)
	if err != nil {
		return nil, err
	}
	return []decode.Source{source}, nil
}

func readLocal(path string) ([]byte, error) {
	return config.Resolver{}.Bytes(context.Background(), config.Value{File: path})
}

// readAndKeep is readSource for a plain file, which this process finds at located.
func (r *reading) readAndKeep(path, located string, purpose use) ([]byte, error) {
	files := r.Request.Kept.Files
	earlier, known := files[path]
	if earlier.Once {
		return earlier.Content, nil
	}
	once := isPipe(located)
	content, err := readLocal(located)
	gone := errors.Is(err, fs.ErrNotExist)
	switch {
	case gone && known && earlier.Boot != r.boot:
		return earlier.Content, nil
	case gone:
		delete(files, path)
	case err != nil:
	case once:
		files[path] = saved{Content: content, For: purpose, Once: true}
	case lostAtReboot.MatchString(path):
		files[path] = saved{Content: content, For: purpose, Boot: r.boot}
	}
	return content, err
}

// locate looks on the node first. Under --root, a file beside the config is outside it.
func (l Loaded) locate(path string) string {
	if l.host.Exists(path) {
		return l.host.Files.Locate(path)
	}
	return path
}

// ReadFile reads a file that the config refers to, or its copy if a reboot has taken it. It is
// for config.Resolver, and explains a secret that was not kept.
func (l Loaded) ReadFile(node host.View, path string) ([]byte, error) {
	if path == notKeptPath {
		return nil, errNotKept
	}
	content, err := node.ReadReferenced(path)
	earlier, known := l.Request.Kept.Files[path]
	switch {
	case !errors.Is(err, fs.ErrNotExist) || !known || earlier.Boot == l.boot:
		return content, err
	case earlier.Withheld:
		return nil, errNotKept
	}
	return earlier.Content, nil
}

// keepReferenced keeps the config's files and variables. One that cannot be read fails the step
// that needs it, if any does.
func (r *reading) keepReferenced(cfg *config.NodeConfig) {
	uses := usesOf(cfg)
	for _, path := range cfg.ReferencedFiles() {
		if path == notKeptPath {
			continue
		}
		r.Inputs = append(r.Inputs, path, r.Host.Files.Locate(path))
		if located := r.locate(path); lostAtReboot.MatchString(path) && !isPipe(located) {
			_, _ = r.readAndKeep(path, located, uses[config.Value{File: path}])
		}
	}
	r.keepVariables(cfg)
}

func (r *reading) keepVariables(cfg *config.NodeConfig) {
	uses, variables := usesOf(cfg), r.Request.Kept.Variables
	for _, reference := range cfg.References() {
		name := reference.Value.Env
		variable, known := variables[name]
		if name != "" && !known && !r.given.Kept.Repeat {
			// The resolver also knows aks-engine's variables, which may not be in the environment.
			content, err := config.Resolver{}.Bytes(context.Background(), reference.Value)
			variable.Content, known = content, err == nil
		}
		if known {
			variable.For = uses[config.Value{Env: name}]
			variables[name] = variable
		}
	}
}

// dropUnused forgets the copies that the request and its config no longer name.
func (k kept) dropUnused(request Request, cfg *config.NodeConfig) {
	files, uses := append(cfg.ReferencedFiles(), request.IMDSFile), usesOf(cfg)
	maps.DeleteFunc(k.Configs, func(name string, _ saved) bool { return !slices.Contains(request.Configs, name) })
	maps.DeleteFunc(k.Files, func(path string, _ saved) bool { return !slices.Contains(files, path) })
	maps.DeleteFunc(k.Variables, func(name string, variable saved) bool {
		_, used := uses[config.Value{Env: name}]
		// A layer that hides one of aks-engine's variables may be removed again.
		inCSE := len(k.CSE) > 0 && bytes.Contains(k.CSE[0].Data, []byte(name))
		return !used && !inCSE && !variable.Withheld
	})
}

// noteRevision lets another config keep its cloud credentials again, since it may need them.
func (k *kept) noteRevision(name string) {
	k.NoCloudCredentials = k.NoCloudCredentials && cmp.Or(k.Revision, name) == name
	k.Revision = name
}

// bind makes the layers' {env} references take the kept values.
func (k kept) bind(sources []decode.Source) []decode.Source {
	values := map[string]string{}
	for name, variable := range k.Variables {
		if !variable.Withheld {
			values[name] = string(variable.Content)
		}
	}
	if len(values) == 0 {
		return sources
	}
	bound := slices.Concat(partsOf(sources[0]), sources[1:])
	bound[0] = bound[0].WithVariables(values)
	return bound
}

// partsOf returns the configs in a MIME document, or else the source itself.
func partsOf(source decode.Source) []decode.Source {
	parts, err := userdata.Sources(source.Data)
	if err != nil || bytes.Equal(parts[0].Data, source.Data) {
		return []decode.Source{source}
	}
	for i, part := range parts {
		parts[i].Name, parts[i].Dir = strings.Replace(part.Name, "user data", source.Name, 1), source.Dir
	}
	return parts
}
