//go:build !linux && !windows

package daemon

// hasWriter cannot tell on a system that is never a node.
func hasWriter(string) bool { return false }
