package host

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// Disk is the real file system, or a folder that stands for it.
type Disk struct {
	Layout Layout
	// Root is the folder, or empty for the machine itself. In a folder, links resolve as they would
	// on the node and owners are left alone, so that no privileges are needed.
	Root string
	// Before, if set, is called ahead of each system call that changes the disk, and may fail it.
	Before func(operation, path string) error
}

// Locate implements FileReader.
func (d Disk) Locate(path string) string {
	if path = d.throughLink(path); d.Root == "" {
		return path
	}
	below := filepath.FromSlash(d.Layout.belowRoot(path))
	if d.Layout.IgnoresCase() {
		below = spelledAsIn(d.Root, below)
	}
	if plain := filepath.Join(d.Root, below); !strings.Contains(below, "..") && hasNoLink(plain) {
		return plain
	}
	located, err := securejoin.SecureJoin(d.Root, below)
	if err != nil {
		// A loop or an unreadable parent: the caller's own system call will name it.
		return filepath.Join(d.Root, filepath.Clean(string(filepath.Separator)+below))
	}
	return located
}

// locateLink is Locate, but stops at a link in the last element.
func (d Disk) locateLink(path string) string {
	path = d.throughLink(path)
	parent := d.Layout.Dir(path)
	if d.Root == "" || parent == path {
		return d.Locate(path)
	}
	dir, name := d.Locate(parent), filepath.Base(d.Layout.belowRoot(path))
	if d.Layout.IgnoresCase() {
		name = spelledAsIn(dir, name)
	}
	return filepath.Join(dir, name)
}

// ReadFile implements FileReader.
func (d Disk) ReadFile(path string) ([]byte, error) { return readFile(d.Locate(path)) }

// ReadDir implements FileReader.
func (d Disk) ReadDir(path string) ([]string, error) {
	entries, err := os.ReadDir(d.Locate(path))
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// Stat implements FileReader.
func (d Disk) Stat(path string) (Info, error) {
	var info Info
	located := d.locateLink(path)
	stat, err := os.Lstat(located)
	if err != nil {
		return info, err
	}
	if stat.Mode()&fs.ModeSymlink != 0 {
		if info.Link, err = os.Readlink(located); err != nil {
			return info, err
		}
		located = d.Locate(path)
		if stat, err = os.Stat(located); IsMissing(err) {
			return info, nil
		} else if err != nil {
			return info, err
		}
	}
	attributes, err := attributesOf(located, stat)
	if d.Root != "" {
		attributes.UID, attributes.GID = 0, 0
	}
	info.IsDir, info.Special, info.Attributes = stat.IsDir(), !stat.IsDir() && !stat.Mode().IsRegular(), attributes
	return info, err
}

// Readlink implements Files.
func (d Disk) Readlink(path string) string {
	target, _ := os.Readlink(d.locateLink(path))
	return target
}

// Stored implements Files.
func (d Disk) Stored(attributes Attributes) Attributes {
	if d.Root != "" {
		attributes.UID, attributes.GID = 0, 0
	}
	return stored(attributes)
}

// WriteFile implements Files.
func (d Disk) WriteFile(path string, content []byte, attributes Attributes) error {
	return d.replace(path, true, func(temporary string) error {
		return d.fill(temporary, content, attributes, d.sync)
	})
}

// WriteVolatile implements Files.
func (d Disk) WriteVolatile(path string, content []byte, attributes Attributes) error {
	return d.replace(path, false, func(temporary string) error {
		return d.fill(temporary, content, attributes, func(*os.File) error { return nil })
	})
}

// Copy implements Files.
func (d Disk) Copy(from, to string) error {
	info, err := d.Stat(from)
	if err != nil {
		return err
	}
	if info.Link != "" {
		return d.Symlink(to, info.Link)
	}
	content, err := d.ReadFile(from)
	if err != nil {
		return err
	}
	return d.replace(to, true, func(temporary string) error {
		return d.fill(temporary, content, info.Attributes, func(file *os.File) error {
			return errors.Join(copyAttributes(d.Locate(from), file), d.sync(file))
		})
	})
}

// Symlink implements Files.
func (d Disk) Symlink(path, target string) error {
	return d.replace(path, true, func(temporary string) error {
		return d.do("symlink", temporary, func() error { return os.Symlink(target, temporary) })
	})
}

// Mkdir implements Files.
func (d Disk) Mkdir(path string, attributes Attributes) error {
	return d.changeLasting(path, func(path string) error { return d.mkdir(path, attributes) })
}

func (d Disk) mkdir(path string, attributes Attributes) error {
	located := d.Locate(path)
	if d.Root != "" && d.Layout.Dir(path) == path {
		return d.do("mkdir", located, func() error { return os.MkdirAll(located, attributes.Mode) })
	}
	if err := d.do("mkdir", located, func() error { return makeDir(located, attributes, d.Root == "") }); err != nil {
		return err
	}
	return d.syncParent(located)
}

// Remove implements Files.
func (d Disk) Remove(path string) error {
	return d.changeLasting(path, func(path string) error { return d.removeAt(d.locateLink(path)) })
}

func (d Disk) removeAt(located string) error {
	removed := false
	// A crash may have left a temporary copy, secrets and all.
	for _, name := range []string{temporaryName(located), located} {
		if _, err := os.Lstat(name); IsMissing(err) {
			continue
		}
		if err := d.do("remove", name, func() error { return remove(name) }); err != nil {
			return err
		}
		removed = true
	}
	if !removed {
		return nil
	}
	return d.syncParent(located)
}

const temporarySuffix = ".agent-tmp"

// temporaryName is fixed, so that crashes cannot pile files up; the run's lock makes that safe.
// Kubelet, systemd and CNI all pass over a name like this.
func temporaryName(path string) string {
	return filepath.Join(filepath.Dir(path), temporaryBase(filepath.Base(path)))
}

func temporaryBase(name string) string {
	const longest = 255
	if len(name) >= longest-len(temporarySuffix) {
		name = fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	}
	return "." + name + temporarySuffix
}

// IsTemporary reports whether the path is that of a write which was cut short.
func IsTemporary(path string) bool { return strings.HasSuffix(path, temporarySuffix) }

// Temporary returns where a write of path that was cut short has left its content.
func (l Layout) Temporary(path string) string {
	return l.Join(l.Dir(path), temporaryBase(l.base(path)))
}

func (d Disk) replace(path string, durable bool, create func(temporary string) error) error {
	return d.changeLasting(path, func(path string) error { return d.replaceAt(d.locateLink(path), durable, create) })
}

func (d Disk) replaceAt(located string, durable bool, create func(temporary string) error) error {
	temporary := temporaryName(located)
	discard := func() { _ = d.do("remove", temporary, func() error { return remove(temporary) }) }

	err := create(temporary)
	if errors.Is(err, fs.ErrExist) {
		discard()
		if err = create(temporary); errors.Is(err, fs.ErrExist) {
			// Something holds the temporary name itself, so that is the one to show.
			return err
		}
	}
	if err == nil {
		err = d.do("rename", located, func() error { return rename(temporary, located) })
	}
	if err != nil {
		discard()
		return naming(located, err)
	}
	if !durable {
		return nil
	}
	return d.syncParent(located)
}

// naming puts the target in an error, in place of a temporary file that the reader has never heard of.
func naming(target string, err error) error {
	if link, ok := errors.AsType[*os.LinkError](err); ok {
		return &fs.PathError{Op: link.Op, Path: target, Err: link.Err}
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path != target {
		return &fs.PathError{Op: failed.Op, Path: target, Err: failed.Err}
	}
	return err
}

func (d Disk) fill(path string, content []byte, attributes Attributes, finish func(*os.File) error) (err error) {
	var file *os.File
	if err := d.do("create", path, func() (err error) {
		file, err = createFile(path, attributes, d.Root == "")
		return err
	}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if err := d.do("write", path, func() error { _, err := file.Write(content); return err }); err != nil {
		return err
	}
	return finish(file)
}

func (d Disk) sync(file *os.File) error { return d.do("sync", file.Name(), file.Sync) }

func (d Disk) syncParent(path string) error {
	dir := filepath.Dir(path)
	return d.do("sync", dir, func() error { return syncDir(dir) })
}

func (d Disk) do(operation, path string, call func() error) error {
	if d.Before != nil {
		if err := d.Before(operation, path); err != nil {
			return &fs.PathError{Op: operation, Path: path, Err: err}
		}
	}
	return call()
}
