package systemd

import (
	"io/fs"
	"syscall"
	"time"
)

// changedAt is the inode's change time, which copying an older file into place does not keep.
func changedAt(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
}
