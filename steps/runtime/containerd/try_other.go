//go:build !linux

package containerd

import "context"

// Try accepts any config: only Linux can hand containerd one without writing it to the disk.
func Try(context.Context, string, []byte) error { return nil }
