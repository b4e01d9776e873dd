package store

import (
	"errors"
	"slices"
	"strings"

	"azure-node-agent/agent/host"
	"azure-node-agent/agent/secret"
)

// A program that fights the agent over a file must not fill the disk.
const editsPerFile = 100

// copyOf puts a path of the node's below one of the record's folders.
func (r *Record) copyOf(folder, path string) string {
	return r.path(folder, strings.Replace(path, `:\`, `\`, 1))
}

func (r *Record) copiedFrom(folder, copied string) string {
	path := strings.TrimPrefix(copied, r.path(folder))
	if r.node.OS == host.Windows {
		return path[1:2] + ":" + path[2:]
	}
	return path
}

// copy describes itself: it has the file's own mode, owner and attributes, or is the same link.
// If nothing is at the path, there is no copy afterwards.
func (r *Record) copy(folder, path string) error {
	to := r.copyOf(folder, path)
	if !r.exists(path) {
		return r.drop(to)
	}
	err := r.node.MakeDirs(r.node.Dir(to), 0o700)
	if info, _ := r.node.Files.Stat(to); err == nil && info.IsDir && len(r.node.Walk(to)) == 0 {
		err = r.node.RemoveAll(to)
	}
	if err == nil {
		err = r.node.Files.Copy(path, to)
	}
	return host.DiskFault(err)
}

// Original returns where the file that the agent replaced is kept, or "" if there was none.
func (r *Record) Original(path string) string { return r.ifExists(r.copyOf(originals, path)) }

// KeepOriginal keeps what is at the path now as what was there before the agent.
func (r *Record) KeepOriginal(path string) error { return r.copy(originals, path) }

// DropOriginal is for a file that has left the index.
func (r *Record) DropOriginal(path string) error { return r.drop(r.copyOf(originals, path)) }

func (r *Record) drop(copied string) error {
	if r.ifExists(copied) == "" {
		copied = r.node.Temporary(copied)
	}
	return host.DiskFault(r.node.Files.Remove(copied))
}

// SetAside keeps the file as it is now, or the fact that there is none, until the change has ended.
func (r *Record) SetAside(path string, restarts []string) error {
	if _, done := r.Undo.Files[path]; done {
		return nil
	}
	if err := r.copy(setAside, path); err != nil {
		return err
	}
	if r.Undo.Files == nil {
		r.Undo.Files = map[string][]string{}
	}
	r.Undo.Files[path] = restarts
	return nil
}

// Aside returns where a file that was set aside is kept, or "" if there was none.
func (r *Record) Aside(path string) string { return r.ifExists(r.copyOf(setAside, path)) }

func (r *Record) ifExists(path string) string {
	if info, err := r.node.Files.Stat(path); err == nil && !info.IsDir || r.node.Files.Readlink(path) != "" {
		return path
	}
	return ""
}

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
		content = r.withoutSecrets(file, content)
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

func (r *Record) withoutSecrets(file *File, content []byte) []byte {
	secrets := slices.Clone(file.Writing)
	for _, revision := range r.all() {
		for _, wanted := range revision.Steps.Files() {
			if wanted.Path == file.Path && wanted.IsSecret() {
				secrets = append(secrets, string(wanted.Content))
			}
		}
	}
	return []byte(secret.Hide(string(content), secrets...))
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

// Each action that has run has a small file, so that recording one costs the same however many there are.
func (r *Record) actionPath(action string) string { return r.path(actions, Digest([]byte(action))) }

// HasRun reports whether the action has succeeded with this definition.
func (r *Record) HasRun(action, definition string) bool {
	content, _ := r.node.Files.ReadFile(r.actionPath(action))
	return string(content) == Digest([]byte(definition))
}

// MarkRun records an action's success.
func (r *Record) MarkRun(action, definition string) error {
	return host.DiskFault(r.markRun(action, Digest([]byte(definition))))
}

func (r *Record) markRun(action, digest string) error {
	if err := r.node.MakeDirs(r.path(actions), 0o700); err != nil {
		return err
	}
	return r.node.Files.WriteFile(r.actionPath(action), []byte(digest), private)
}

// ForgetMachine drops all that was true only of the VM that this disk came from.
func (r *Record) ForgetMachine() error {
	r.Revisions, r.At, r.Pending, r.Undo = nil, 0, nil, Undo{}
	clear(r.Sysctls)
	err := errors.Join(r.node.RemoveAll(r.path(actions)), r.node.RemoveAll(r.path(setAside)))
	return errors.Join(host.DiskFault(err), r.SaveHistory())
}
