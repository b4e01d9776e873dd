package store

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/secret"
)

// A program that fights the agent over a file must not fill the disk.
const editsPerFile = 100

// KeepEdit keeps a version of the file that someone else wrote, which is now at from, and returns
// where. The copy outlasts a reset, so the agent's own secrets are masked in it.
func (r *Record) KeepEdit(file *File, from string) (string, error) {
	var content []byte
	link := r.node.Files.Readlink(from)
	if link == "" {
		var err error
		if content, err = r.node.Files.ReadFile(from); err != nil {
			return "", host.DiskFault(err)
		}
		content = r.WithoutSecrets(file, content)
	}
	name := Digest(slices.Concat([]byte(file.Path+"\x00"+link), content))[:12]
	to := r.copyOf(r.node.Join(edits, name), file.Path)
	err := r.node.MakeDirs(r.node.Dir(to), 0o700)
	if err == nil && link != "" {
		err = r.node.Files.Symlink(to, link)
	} else if err == nil {
		err = r.node.Files.WriteFile(to, content, private)
	}
	file.Edits = append(slices.DeleteFunc(file.Edits, func(other string) bool { return other == name }), name)
	if err == nil && len(file.Edits) > editsPerFile {
		err = r.node.RemoveAll(r.path(edits, file.Edits[0]))
		file.Edits = file.Edits[1:]
	}
	return to, host.DiskFault(err)
}

// WithoutSecrets masks the agent's secrets in an edit of the file, those of other files too. Lines that the
// agent wrote there as no secret stay as they are.
func (r *Record) WithoutSecrets(file *File, content []byte) []byte {
	var secrets []string
	for _, other := range r.Files {
		secrets = append(secrets, other.Writing...)
	}
	// A revision may have another spelling of the path.
	realPath, own := r.node.ParentResolver(), map[string]bool{}
	key := r.node.Key(realPath(file.Path))
	for _, revision := range r.all() {
		for _, wanted := range revision.Steps.Files() {
			if wanted.IsSecret() {
				secrets = append(secrets, string(wanted.Content))
			}
			if r.node.Key(realPath(wanted.Path)) != key {
				continue
			}
			if text := strings.TrimSpace(string(wanted.Content)); wanted.IsSecret() && text != "" && len(text) < 6 {
				// In its own file, even the shortest secret is known for one.
				content = bytes.Replace(content, []byte(text), []byte(secret.Mask), 1)
			} else if !wanted.IsSecret() {
				for line := range strings.Lines(string(wanted.Content)) {
					own[line] = true
				}
			}
		}
	}
	hide, masked := secret.Hider(secrets...), []byte{}
	for line := range strings.Lines(string(content)) {
		if !own[line] {
			line = hide(line)
		}
		masked = append(masked, line...)
	}
	return masked
}

// Forget removes every copy of a file that may hold a credential which the node has given up.
func (r *Record) Forget(path, realPath string) error {
	err := errors.Join(r.DropOriginal(path), r.DropOriginal(realPath))
	names, _ := r.node.Files.ReadDir(r.path(edits))
	for _, name := range names {
		if r.ifExists(r.copyOf(r.node.Join(edits, name), path)) != "" {
			err = errors.Join(err, host.DiskFault(r.node.RemoveAll(r.path(edits, name))))
		}
	}
	return err
}
