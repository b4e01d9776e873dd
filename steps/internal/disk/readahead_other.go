//go:build !linux

package disk

// ReadAhead does nothing on this system.
func ReadAhead(string) {}
