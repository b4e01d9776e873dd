//go:build !linux

package main

// copyOfPipe has nothing to do where no path names a pipe of the caller's.
func copyOfPipe(path string) (string, error) { return path, nil }
