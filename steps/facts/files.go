package facts

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"azure-node-agent/agent/config"
	"azure-node-agent/agent/host"
	"azure-node-agent/agent/plaintext"
)

// FileSource returns where an entry of files gets its content.
func (g Given) FileSource(index int) (config.Value, config.Field) {
	file, at := g.Config.Files[index], config.Field{"files"}.Index(index)
	if file.Secret.IsSet() {
		return file.Secret, at.Child("secret")
	}
	return file.Content, at.Child("content")
}

// FileContent is what an entry of files writes.
func (r *Run) FileContent(ctx context.Context, index int) ([]byte, error) {
	source, _ := r.FileSource(index)
	return r.readWritten(ctx, r.writersOf(source.File, index))
}

// readReferenced gives a {file} that the config's files write as they will write it, so that no
// answer depends on whether that step has run.
func (r *Run) readReferenced(ctx context.Context, path string) ([]byte, error) {
	if writers := r.writersOf(path); len(writers) > 0 {
		return r.readWritten(ctx, writers)
	}
	return r.ReadFile(path)
}

// writersOf adds to known the entry of files that writes path, the one that writes its source, and so on.
// It ends at an entry that it has met, so a file that is its own source is read from the disk.
func (r *Run) writersOf(path string, known ...int) []int {
	for path != "" {
		index, written := r.filesByPath()[r.realPath(path)]
		if !written || slices.Contains(known, index) {
			break
		}
		source, _ := r.FileSource(index)
		known, path = append(known, index), source.File
	}
	return known
}

// readWritten follows the content from the last writer's source to the first writer.
func (r *Run) readWritten(ctx context.Context, writers []int) ([]byte, error) {
	source, at := r.FileSource(writers[len(writers)-1])
	content, err := config.Resolver{ReadFile: r.ReadFile, KeyVault: r.readVault}.Bytes(ctx, source)
	for _, index := range slices.Backward(writers) {
		file := r.Config.Files[index]
		if err != nil {
			break
		}
		if source, at = r.FileSource(index); file.Base64 {
			content, err = DecodeBase64(content)
		}
		if err == nil && file.Secret.IsSet() && len(bytes.TrimSpace(content)) == 0 {
			err = fmt.Errorf("%s is empty", source)
		}
	}
	return content, r.ValueError(at, err)
}

// vaultURL is empty unless the value comes from Key Vault, directly or by way of files.
func (r *Run) vaultURL(value config.Value) string {
	if writers := r.writersOf(value.File); len(writers) > 0 {
		value, _ = r.FileSource(writers[len(writers)-1])
	}
	return value.KeyVault
}

func (r *Run) filesByPath() map[string]int {
	indexes, _ := r.files.Get(func() (map[string]int, error) {
		indexes := map[string]int{}
		for i, file := range r.Config.Files {
			indexes[r.realPath(file.Path)] = i
		}
		return indexes, nil
	})
	return indexes
}

// realPath is the same whatever links lead to the file's folder.
func (g Given) realPath(path string) string {
	if files, ok := g.Host.Files.(host.Files); ok && g.Host.IsAbs(path) {
		path = host.Host{Layout: g.Host.Layout, Files: files}.ResolveParent(g.Host.Join(path))
	}
	return g.Host.Key(path)
}

// DecodeBase64 takes any wrapping and padding.
func DecodeBase64(encoded []byte) ([]byte, error) {
	text, err := plaintext.Decode(encoded)
	if err == nil {
		text, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.Join(strings.Fields(string(text)), ""), "="))
	}
	if err != nil {
		return nil, errors.New("is not base64, though base64 is true")
	}
	return text, nil
}
