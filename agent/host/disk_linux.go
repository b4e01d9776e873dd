package host

import "golang.org/x/sys/unix"

// hasNoLink asks in one system call what otherwise takes one for each element. It says no if it cannot tell.
func hasNoLink(path string) bool {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	descriptor, err := unix.Openat2(unix.AT_FDCWD, path, &how)
	if err == nil {
		_ = unix.Close(descriptor)
	}
	return err == nil || IsMissing(err)
}
