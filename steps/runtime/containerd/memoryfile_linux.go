package containerd

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

const canAsk = true

// memoryFile returns a path that another process can read until the file is closed.
// It is no pipe, because containerd 2 reads its config twice.
func memoryFile(content []byte) (*os.File, string, error) {
	descriptor, err := unix.MemfdCreate("config.toml", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, "", err
	}
	file := os.NewFile(uintptr(descriptor), "config.toml")
	if _, err := file.Write(content); err != nil {
		return nil, "", errors.Join(err, file.Close())
	}
	return file, fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), descriptor), nil
}
