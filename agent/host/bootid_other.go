//go:build !windows

package host

func windowsBootID() string { return "" }
