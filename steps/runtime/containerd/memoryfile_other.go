//go:build !linux

package containerd

import (
	"errors"
	"os"
)

// Only Linux can hand containerd a config without writing it to the disk.
const canAsk = false

func memoryFile([]byte) (*os.File, string, error) { return nil, "", errors.ErrUnsupported }
