package load

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"regexp"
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
type kept map[string]saved

// Its keys. The last three are followed by a path or a name.
const (
	cseKey      = "aks-engine's inputs"
	joinKey     = "the command line"
	configKey   = "config "
	fileKey     = "file "
	variableKey = "variable "
)

// saved is the content of a file or variable, or the layers of a config source.
type saved struct {
	Content plaintext.Bytes `json:"content,omitempty"`
	Layers  []layer         `json:"layers,omitempty"`
	// Once marks what cannot be read again. Boot is the latest boot in which any other file was there.
	Once bool   `json:"once,omitempty"`
	Boot string `json:"boot,omitempty"`
	For  use    `json:"for,omitempty"`
	// Exposed marks what another user can write.
	Exposed bool `json:"exposed,omitempty"`
	// Withheld is set once Content has been removed because of what it is for.
	Withheld bool `json:"withheld,omitempty"`
}

// layer is one NodeConfig document.
type layer struct {
	Name string `json:"name"`
	Dir  string `json:"dir,omitempty"`
	YAML string `json:"yaml"`
}

// keep puts a copy in the request. One that a load does not keep again is dropped.
func (r *reading) keep(key string, one saved) { r.known[key], r.Request.Kept[key] = one, one }

func (r *reading) keepLayers(key string, one saved, sources []decode.Source) {
	for _, source := range sources {
		if source.Dir != "" {
			source.Name = absolute(source.Name)
		}
		for _, part := range decode.Normalize(source) {
			one.Layers = append(one.Layers, layer{part.Name, absolute(cmp.Or(part.Dir, ".")), textOf(part.Built)})
		}
	}
	r.keep(key, one)
}

func (r *reading) recallLayers(key string) (sources []decode.Source, err error) {
	r.keep(key, r.known[key])
	for _, kept := range r.known[key].Layers {
		sources = append(sources, decode.Source{Name: kept.Name, Dir: kept.Dir, Built: parse(kept.YAML)})
	}
	if sources == nil {
		err = fault.New(fault.Usage, "the latest run could not read %s", key).Fix("run `agent run` again")
	}
	return sources, err
}

// isPipe reports whether only this process can read the source, or only once.
func isPipe(name string) bool {
	info, err := os.Stat(name)
	return descriptor.MatchString(name) || err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

// rebootTook tells a missing file that is still meant from one that someone has deleted.
func (l Loaded) rebootTook(earlier saved) bool { return earlier.Boot != "" && earlier.Boot != l.boot }

// readSource reads a named config, or takes its copy if it was a pipe or a reboot has taken it.
func (r *reading) readSource(name string) (sources []decode.Source, err error) {
	path := absolute(name)
	key, once := configKey+path, isPipe(path)
	switch {
	case r.known[key].Once:
		return r.recallLayers(key)
	case name == "-":
		sources = make([]decode.Source, 1)
		sources[0], err = decode.ReadSource("standard input", os.Stdin)
	default:
		sources, err = decode.ReadSources(name)
	}
	// A folder may have been made again, empty.
	switch gone := errors.Is(err, fs.ErrNotExist) || err == nil && len(sources) == 0; {
	case once:
		r.keepLayers(key, saved{Once: true}, sources)
	case gone && r.rebootTook(r.known[key]):
		return r.recallLayers(key)
	case !gone && lostAtReboot.MatchString(path):
		r.keepLayers(key, saved{Boot: r.boot}, sources)
	}
	return sources, err
}

// readAndKeep is readSource for a plain file, which this process finds at located.
func (r *reading) readAndKeep(path, located string, purpose use) (content []byte, err error) {
	key, once := fileKey+path, isPipe(located)
	earlier := r.known[key]
	how, err := r.handlingOf(key, r.checkFile(r.Host, path, located))
	if err == nil && !earlier.Once && how != takeCopy {
		content, err = config.Resolver{}.Bytes(context.Background(), config.Value{File: located})
	}
	switch {
	case earlier.Once || how == takeCopy || errors.Is(err, fs.ErrNotExist) && r.rebootTook(earlier):
		r.keep(key, earlier)
		return earlier.Content, nil
	case err == nil && how == readAndCopy:
		r.keep(key, saved{Content: content, For: purpose, Exposed: true})
	case err == nil && (once || lostAtReboot.MatchString(path)):
		r.keep(key, saved{Content: content, For: purpose, Once: once, Boot: r.boot})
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

// ReadFile reads a file that the config refers to, or its copy if a reboot has taken it or another
// user can write it. It is for config.Resolver, and explains a secret that was not kept.
func (l Loaded) ReadFile(node host.View, path string) ([]byte, error) {
	var content []byte
	earlier, err := l.Request.Kept[fileKey+path], l.checkFile(node, path, l.locate(path))
	exposed, isExposed := errors.AsType[*host.Exposed](err)
	if isExposed && l.repeats {
		err = refusal(fileKey+path, exposed)
	} else if !earlier.Exposed {
		content, err = node.ReadReferenced(path)
	}
	switch taken := earlier.Exposed || (errors.Is(err, fs.ErrNotExist) || isExposed) && l.rebootTook(earlier); {
	case path == notKeptPath || taken && earlier.Withheld:
		return nil, errNotKept
	case taken:
		return earlier.Content, nil
	}
	return content, err
}

// keepFiles leaves one that cannot be read to fail the step that needs it, if any does.
func (r *reading) keepFiles(cfg *config.NodeConfig) {
	uses := usesOf(cfg)
	for _, path := range cfg.ReferencedFiles() {
		if path != notKeptPath {
			r.Inputs = append(r.Inputs, path, r.Host.Files.Locate(path))
		}
		located := r.locate(path)
		_, exposed := errors.AsType[*host.Exposed](r.checkFile(r.Host, path, located))
		if exposed || (lostAtReboot.MatchString(path) || r.known[fileKey+path].Exposed) && !isPipe(located) {
			_, _ = r.readAndKeep(path, located, uses[fileKey+path])
		}
	}
}

func (r *reading) keepVariables(cfg *config.NodeConfig) {
	uses := usesOf(cfg)
	for _, reference := range cfg.References() {
		key := variableKey + reference.Value.Env
		variable, known := r.known[key]
		if !known && reference.Value.Env != "" && !r.given.Repeat {
			// The resolver also knows aks-engine's variables, which may not be in the environment.
			content, err := config.Resolver{}.Bytes(context.Background(), reference.Value)
			variable.Content, known = content, err == nil
		}
		if variable.For = uses[key]; known {
			r.keep(key, variable)
		}
	}
}

// decode merges layers, whose {env} references take the kept values.
func (r *reading) decode(sources []decode.Source) (*config.NodeConfig, config.Findings) {
	values := map[string]string{}
	for key, variable := range r.known {
		if name, ok := strings.CutPrefix(key, variableKey); ok && !variable.Withheld {
			values[name] = string(variable.Content)
		}
	}
	if parts, err := userdata.Parts(sources[0]); err == nil && len(values) > 0 {
		maps.Copy(values, parts[0].Variables)
		parts[0].Variables = values
		sources = append(parts, sources[1:]...)
	}
	return decode.Load(sources...)
}
