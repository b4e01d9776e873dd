//go:build unix

package host

import (
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func hasPrivileges() bool { return os.Geteuid() == 0 }

func accessTo(path string, info fs.FileInfo, _ bool) (others access, _ error) {
	owner, mode := info.Sys().(*syscall.Stat_t), info.Mode()
	switch {
	case mode&fs.ModeCharDevice != 0:
		// What is written to /dev/null is not what is read from it.
	case mode&0o002 != 0 && mode&fs.ModeSymlink == 0:
		others.writer = Everyone
	case owner.Uid != 0:
		others.writer = fmt.Sprint("user ", owner.Uid)
	case mode&0o020 == 0 || mode&fs.ModeSymlink != 0:
	case owner.Gid != 0:
		others.writer = fmt.Sprint("group ", owner.Gid)
	case hasACL(path):
		// The group's bits then stand for every entry of the list.
		others.writer = "a user on its access list"
	}
	if isSticky := mode&fs.ModeSticky != 0; !isSticky || owner.Uid != 0 {
		others.replacer = others.writer
	}
	others.closed = info.IsDir() && owner.Uid == 0 && mode&0o011 == 0
	return others, nil
}

// hasOtherNames reports whether a hard link may lead to the file from another folder.
func hasOtherNames(info fs.FileInfo) bool {
	return !info.IsDir() && info.Sys().(*syscall.Stat_t).Nlink > 1
}

func hasACL(path string) bool {
	_, err := unix.Getxattr(path, "system.posix_acl_access", nil)
	return err == nil
}
