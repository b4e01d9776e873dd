package lab

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// cacheDir holds what is slow to make, outside the checkout.
func cacheDir() (string, error) {
	const name = "azure-node-agent-lab"
	if dir := os.Getenv("LAB_CACHE"); dir != "" {
		return filepath.Abs(dir)
	}
	if os.Geteuid() == 0 {
		return filepath.Join("/var/cache", name), nil
	}
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, name), err
}

// cached returns the path of a cache entry, calling build first if it is missing.
// Processes take turns, and an entry appears only once it is whole.
func cached(name string, build func(path string) error) (path string, err error) {
	dir, err := cacheDir()
	if err != nil {
		return "", err
	}
	path = filepath.Join(dir, name)
	if exists(path) {
		return path, nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, lock.Unlock()) }()
	if exists(path) {
		return path, nil
	}
	partial := path + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		return "", err
	}
	if err := build(partial); err != nil {
		return "", err
	}
	return path, os.Rename(partial, path)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
