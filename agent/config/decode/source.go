package decode

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/config/internal/document"
	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/plaintext"
)

// Source is one input to Load.
type Source = document.Source

// Layer makes a source of the fields that partial sets, secrets included. Its findings name `name`.
func Layer(name string, partial *config.NodeConfig) Source {
	return Source{Name: name, Built: partial.Revealed(nil).Root}
}

// ReadSources reads a file, or the config files of a directory in name order.
// The error for a path that does not exist matches fs.ErrNotExist.
func ReadSources(path string) ([]Source, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	paths := []string{path}
	if info.IsDir() {
		if paths, err = ConfigFiles(path); err != nil {
			return nil, unreadable(path, err)
		}
	}
	var sources []Source
	for _, file := range paths {
		data, err := plaintext.ReadFile(file)
		if err != nil {
			return nil, unreadable(file, err)
		}
		source := Source{Name: file, Data: data}
		// A pipe has no directory that the user could have meant.
		if info.IsDir() || info.Mode().IsRegular() && !strings.HasPrefix(file, "/dev/fd/") && file != "/dev/stdin" {
			source.Dir = filepath.Dir(file)
		}
		sources = append(sources, source)
	}
	return sources, nil
}

// ReadSource reads a stream, such as standard input.
func ReadSource(name string, r io.Reader) (Source, error) {
	data, err := plaintext.ReadAll(r)
	if err != nil {
		return Source{}, unreadable(name, err)
	}
	return Source{Name: name, Data: data}, nil
}

func unreadable(name string, err error) error {
	return fault.New(fault.Usage, "cannot read config %s: %w", name, plaintext.WithoutPath(err))
}

// ConfigFiles lists the files of a directory that ReadSources reads.
func ConfigFiles(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, entry := range entries {
		name := strings.ToLower(entry.Name())
		isLeftover := strings.ContainsAny(name[:1], ".#~")
		if isLeftover || !slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(strings.TrimSuffix(name, ".gz"))) {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		// A broken link stays in the list, so that reading it says what is wrong.
		if info, err := os.Stat(path); err != nil || info.Mode().IsRegular() {
			paths = append(paths, path)
		}
	}
	return paths, nil
}
