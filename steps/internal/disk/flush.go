package disk

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
)

// Flush waits until a file that another program wrote, and its name, are on the disk. It changes nothing.
func Flush(path string) error {
	if runtime.GOOS == "windows" {
		// Windows flushes no folder, and only a file open for writing, which its owner may not allow.
		_ = flush(path, os.O_WRONLY)
		return nil
	}
	return errors.Join(flush(path, os.O_RDONLY), flush(filepath.Dir(path), os.O_RDONLY))
}

func flush(path string, access int) error {
	file, err := os.OpenFile(path, access, 0)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
