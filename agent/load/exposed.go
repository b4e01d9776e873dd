package load

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/decode"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host"
)

// Whoever can write a source can become root through it. So an exposed one is read only when someone asks
// for a run. That run keeps a copy, and whatever repeats the run goes by the copy.

const closeIt = "give it and its folders to root, writable by nobody else"

// handling is how to get at a source.
type handling int

const (
	readAsUsual handling = iota
	readAndCopy
	takeCopy
)

// handlingOf takes what host.CheckWriters found of the source with this key.
func (r *reading) handlingOf(key string, found error) (handling, error) {
	exposed, isExposed := errors.AsType[*host.Exposed](found)
	earlier, missing := r.known[key], errors.Is(found, fs.ErrNotExist)
	if isExposed && !missing && !earlier.Once {
		r.exposed = append(r.exposed, exposed)
	}
	switch {
	case earlier.Once:
	case missing && earlier.Layers != nil && r.given.Kubeadm != nil:
		// kubeadm reads its files once, so scripts delete them.
		return takeCopy, nil
	case !r.repeats && isExposed && !missing:
		return readAndCopy, nil
	case !r.repeats:
	case earlier.Exposed && (isExposed || missing), isExposed && r.rebootTook(earlier):
		return takeCopy, nil
	case isExposed:
		return readAsUsual, refusal(key, exposed)
	}
	return readAsUsual, nil
}

func refusal(key string, exposed *host.Exposed) error {
	if exposed.Missing != nil {
		return fault.New(fault.Usage, "cannot read %s: %w", key, exposed.Missing)
	}
	return fault.New(fault.Usage, "%w, so it is read only by a run that you start", exposed).
		Fix("%s; or check it and call `agent run`", closeIt)
}

// Exposure warns of each source that another user can write. The error is for one that any user can.
func (l Loaded) Exposure() (warnings []string, _ error) {
	said := map[string]bool{}
	for _, exposed := range l.exposed {
		if exposed.Writer == host.Everyone && !l.repeats && l.host.Live() {
			return nil, fault.New(fault.Usage, "%w, and so become root", exposed).Fix(closeIt)
		}
		if !said[exposed.Through] {
			warnings = append(warnings, exposed.Error()+", so the daemon takes no change from it; only `agent run` does")
		}
		said[exposed.Through] = true
	}
	return warnings, nil
}

// checkPath passes over a pipe that the caller of a run has set up.
func (l Loaded) checkPath(path string) error {
	if descriptor.MatchString(path) || !l.repeats && isPipe(path) {
		return nil
	}
	return host.CheckWriters(path, !l.repeats)
}

// checkFile passes over the owner of etcd's own keys. A config may name them in the place where the agent
// gives them to that user, and they lead to nothing but themselves.
func (l Loaded) checkFile(node host.View, path, located string) error {
	err := l.checkPath(located)
	exposed, is := errors.AsType[*host.Exposed](err)
	if is && exposed.Through == located && exposed.Writer != host.Everyone && node.Wrote(path) && l.isOnlyForEtcd(path) {
		return nil
	}
	return err
}

func (l Loaded) isOnlyForEtcd(path string) bool {
	return l.Config != nil && !slices.ContainsFunc(l.Config.References(), func(reference config.Reference) bool {
		return reference.Value.File == path && !strings.HasPrefix(reference.Field.String(), "controlPlane.etcd.")
	})
}

// checkConfig also checks each layer, if the source is a folder.
func (l Loaded) checkConfig(path string) error {
	if err := l.checkPath(path); err != nil {
		return err
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return err
	}
	layers, err := decode.ConfigFiles(path)
	for _, layer := range layers {
		if exposed, is := errors.AsType[*host.Exposed](l.checkPath(layer)); is {
			// The folder itself is there.
			exposed.Missing = nil
			return exposed
		}
	}
	return err
}

// readConfigWith calls read, unless the source is one to take from its copy.
func (r *reading) readConfigWith(name string, read func(string) ([]decode.Source, error)) ([]decode.Source, error) {
	key := configKey + absolute(name)
	how, err := r.handlingOf(key, r.checkConfig(absolute(name)))
	switch {
	case err != nil:
		return nil, err
	case how == takeCopy:
		// An empty folder's copy has no layer, and that is no error.
		sources, _ := r.recallLayers(key)
		return sources, nil
	}
	sources, err := read(name)
	if how == readAndCopy && err == nil {
		r.keepLayers(key, saved{Exposed: true}, sources)
	}
	return sources, err
}
