package config

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/plaintext"
)

// Source is one input to Load.
type Source struct {
	// Name stands for the source in messages.
	Name string
	// Dir is the base of relative paths. Empty means the working directory.
	Dir string
	// Data is the content as it was saved.
	Data []byte

	// built is the document of a source that was made in code.
	built *yaml.Node
	// exposed marks user data, which any process on the VM can read.
	exposed bool
	// notes are findings about what the source was made from.
	notes Findings
	// variables answer {env} references ahead of the process's environment.
	variables map[string]string
	// incomplete marks a source that was made without some of its inputs.
	incomplete bool
}

// WithVariables returns a source whose {env} references, and those of later layers, take these
// values in place of the environment's. They are still shown as references.
func (s Source) WithVariables(variables map[string]string) Source {
	s.variables = variables
	return s
}

// WithFindings returns a source that Load reports these findings for, too.
func (s Source) WithFindings(found Findings) Source {
	s.notes = slices.Concat(s.notes, found)
	return s
}

// Incomplete returns a source that is only for showing: a required field that no layer sets is
// then a warning.
func (s Source) Incomplete() Source {
	s.incomplete = true
	return s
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
		if paths, err = configFiles(path); err != nil {
			return nil, unreadable(path, err)
		}
	}
	var sources []Source
	for _, file := range paths {
		data, err := readFile(file)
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
	data, err := plaintext.ReadBounded(r)
	if err != nil {
		return Source{}, unreadable(name, err)
	}
	return Source{Name: name, Data: data}, nil
}

func unreadable(name string, err error) error {
	return fault.New(fault.Usage, "cannot read config %s: %w", name, withoutPath(err))
}

func configFiles(dir string) ([]string, error) {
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

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return plaintext.ReadBounded(f)
}

// A config may be for another OS than the one that reads it.
var absolutePath = regexp.MustCompile(`^(/|\\\\|[A-Za-z]:[\\/])`)

// abs resolves a path that the source names.
func (s Source) abs(path string) (string, error) {
	if path == "" || absolutePath.MatchString(path) {
		return path, nil
	}
	return filepath.Abs(filepath.Join(s.Dir, path))
}
