//go:build unix

package host

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

var fullErrors = []error{syscall.ENOSPC, syscall.EDQUOT}

// createFile gives the file its owner and mode while it is still empty.
func createFile(path string, attributes Attributes, setOwner bool) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, attributes.Mode&0o600)
	if err != nil {
		return nil, err
	}
	if err := setAttributes(file, attributes, setOwner); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func makeDir(path string, attributes Attributes, setOwner bool) error {
	if err := os.Mkdir(path, attributes.Mode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	return errors.Join(setAttributes(dir, attributes, setOwner), dir.Close())
}

func setAttributes(file *os.File, attributes Attributes, setOwner bool) error {
	if setOwner {
		if err := file.Chown(attributes.UID, attributes.GID); err != nil {
			return err
		}
	}
	return file.Chmod(attributes.Mode)
}

// copyAttributes adds what Attributes does not hold: set-ID bits, and extended attributes such as ACLs and labels.
func copyAttributes(from string, to *os.File) error {
	stat, err := os.Stat(from)
	if err != nil {
		return err
	}
	owner, _ := attributesOf(from, stat)
	// An ordinary user, who works in a folder, cannot give a file away or set every attribute.
	permitted := func(err error) error {
		if errors.Is(err, fs.ErrPermission) && os.Geteuid() != 0 {
			return nil
		}
		return err
	}
	err = errors.Join(permitted(to.Chown(owner.UID, owner.GID)), to.Chmod(stat.Mode()))

	if length, _ := unix.Listxattr(from, nil); length <= 0 {
		return err
	}
	const largest = 64 << 10
	names, value := make([]byte, largest), make([]byte, largest)
	length, _ := unix.Listxattr(from, names)
	for name := range strings.FieldsFuncSeq(string(names[:max(length, 0)]), func(r rune) bool { return r == 0 }) {
		size, failed := unix.Getxattr(from, name, value)
		if failed == nil {
			failed = unix.Fsetxattr(int(to.Fd()), name, value[:size], 0)
		}
		if permitted(failed) != nil {
			err = errors.Join(err, &fs.PathError{Op: "copy attribute " + name + " to", Path: to.Name(), Err: failed})
		}
	}
	return err
}

func attributesOf(_ string, stat fs.FileInfo) (Attributes, error) {
	attributes := Attributes{Mode: stat.Mode().Perm()}
	if raw, ok := stat.Sys().(*syscall.Stat_t); ok {
		attributes.UID, attributes.GID = int(raw.Uid), int(raw.Gid)
	}
	return attributes, nil
}

func stored(attributes Attributes) Attributes { return attributes }

func readFile(path string) ([]byte, error) { return os.ReadFile(path) }

func remove(path string) error { return os.Remove(path) }

func rename(from, to string) error { return os.Rename(from, to) }

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
