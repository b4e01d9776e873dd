package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

// The kernel cuts each request down to the disk's read-ahead size, which is this much by default.
const readAheadChunk = 128 << 10

// ReadAhead asks the kernel to bring a file into memory. It is only a hint, so it cannot fail.
func ReadAhead(path string) {
	file, err := os.Open(path)
	if err != nil {
		return
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	for offset := int64(0); err == nil && offset < info.Size(); offset += readAheadChunk {
		err = unix.Fadvise(int(file.Fd()), offset, readAheadChunk, unix.FADV_WILLNEED)
	}
}
