package etcd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// ClaimDataDir creates the data folder and gives it to etcd's user. A disk that comes from a
// replaced VM may carry another user ID. It changes no content.
func ClaimDataDir(dir string, uid, gid int) error {
	if err := errors.Join(os.MkdirAll(filepath.Dir(dir), 0o755), os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	named := func(name string) func(fs.DirEntry) bool {
		return func(entry fs.DirEntry) bool { return entry.Name() == name }
	}
	hasData := slices.ContainsFunc(entries, named("member"))
	if others := slices.DeleteFunc(entries, named("lost+found")); !hasData && len(others) > 0 {
		return fmt.Errorf("%s holds %s and no data of etcd's", dir, others[0].Name())
	}
	if hasData {
		err = filepath.WalkDir(filepath.Join(dir, "member"), func(path string, _ fs.DirEntry, err error) error {
			return errors.Join(err, os.Lchown(path, uid, gid))
		})
	}
	if err != nil {
		return err
	}
	// Last, because the folder's owner is what tells a later run that the work is done.
	return errors.Join(os.Chmod(dir, 0o700), os.Chown(dir, uid, gid))
}
