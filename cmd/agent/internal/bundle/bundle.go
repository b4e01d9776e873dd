// Package bundle builds an archive of diagnostic text, with secrets removed.
package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	folder    = "azure-node-agent/"
	notesFile = "notes.txt"
)

// Bundle gathers parts. Its zero value is ready, and safe for concurrent use.
type Bundle struct {
	mutex sync.Mutex
	parts map[string][]byte
	notes []string
}

// Add keeps a part, or notes why it is missing.
func (b *Bundle) Add(name string, content []byte, err error) {
	if err != nil {
		b.Note("%s was not collected: %v", name, err)
		return
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.parts == nil {
		b.parts = map[string][]byte{}
	}
	b.parts[name] = content
}

// Note adds a line to the archive's notes.
func (b *Bundle) Note(format string, args ...any) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.notes = append(b.notes, fmt.Sprintf(format, args...)+"\n")
}

// Archive returns a tar.gz. It scrubs only now, so that a secret met in one part is hidden in all.
func (b *Bundle) Archive() ([]byte, error) {
	b.Add(notesFile, []byte(strings.Join(slices.Sorted(slices.Values(b.notes)), "")), nil)
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	archive := tar.NewWriter(zipped)
	now := time.Now().Truncate(time.Second)
	for _, name := range slices.Sorted(maps.Keys(b.parts)) {
		content := []byte(Scrub(string(b.parts[name])))
		header := &tar.Header{Name: folder + name, Mode: 0o600, Size: int64(len(content)), ModTime: now}
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(content); err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), zipped.Close())
	return out.Bytes(), err
}
