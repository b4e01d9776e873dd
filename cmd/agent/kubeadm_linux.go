package main

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"azure-node-agent/agent/plaintext"
)

// copyOfPipe returns a path that this process, and a program that replaces it, can read again. No disk holds the copy.
func copyOfPipe(path string) (string, error) {
	if info, err := os.Stat(path); err != nil || info.Mode().IsRegular() || info.IsDir() {
		return path, nil //nolint:nilerr // whoever reads it says what is wrong
	}
	content, err := plaintext.ReadFile(path)
	if err != nil {
		return path, err
	}
	descriptor, err := unix.MemfdCreate("config", 0)
	if err == nil {
		_, err = unix.Write(descriptor, content)
	}
	return "/dev/fd/" + strconv.Itoa(descriptor), err
}
