package join

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
)

// syncFile waits until a file that another program wrote, and its name, are on the disk.
func syncFile(path string) error {
	if runtime.GOOS == "windows" {
		// Windows flushes no folder, and only a file open for writing, which its owner may not allow.
		_ = syncPath(path, os.O_WRONLY)
		return nil
	}
	return errors.Join(syncPath(path, os.O_RDONLY), syncPath(filepath.Dir(path), os.O_RDONLY))
}

func syncPath(path string, access int) error {
	file, err := os.OpenFile(path, access, 0)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
