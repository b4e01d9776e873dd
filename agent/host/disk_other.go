//go:build !linux

package host

func hasNoLink(string) bool { return false }
