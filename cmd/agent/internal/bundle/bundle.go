// Package bundle builds an archive of diagnostic text, with secrets removed.
package bundle

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"azure-node-agent/agent/inspect"
	"azure-node-agent/cmd/agent/internal/display"
)

// bundle gathers parts. It is safe for concurrent use.
type bundle struct {
	mutex sync.Mutex
	parts map[string][]byte
	notes []string
}

// add keeps a part, or notes why it is missing.
func (b *bundle) add(name string, content []byte, err error) {
	if err != nil {
		b.note("%s was not collected: %v", name, err)
		return
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.parts[name] = content
}

func (b *bundle) addJSON(name string, value any, err error) {
	content, encodeErr := display.JSON(value)
	b.add(name, content, cmp.Or(err, encodeErr))
}

func (b *bundle) note(format string, args ...any) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.notes = append(b.notes, fmt.Sprintf(format, args...)+"\n")
}

// archive scrubs only now, so that a secret met in one part is hidden in all.
func (b *bundle) archive() ([]byte, error) {
	b.add("notes.txt", []byte(strings.Join(slices.Sorted(slices.Values(b.notes)), "")), nil)
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	archive := tar.NewWriter(zipped)
	now := time.Now().Truncate(time.Second)
	for _, name := range slices.Sorted(maps.Keys(b.parts)) {
		content := []byte(inspect.Scrub(string(b.parts[name])))
		header := &tar.Header{Name: "azure-node-agent/" + name, Mode: 0o600, Size: int64(len(content)), ModTime: now}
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
