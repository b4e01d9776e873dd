//go:build unix

package doctor

import "golang.org/x/sys/unix"

func measureDisk(path string) (diskUsage, error) {
	const readOnly = 1 // ST_RDONLY on Linux, and MNT_RDONLY on macOS.
	var stat unix.Statfs_t
	err := unix.Statfs(path, &stat)
	return diskUsage{
		freeBytes:   stat.Bavail * uint64(stat.Bsize),
		freePercent: percent(stat.Bavail, stat.Blocks), freeInodePercent: percent(stat.Ffree, stat.Files),
		readOnly: stat.Flags&readOnly != 0,
	}, err
}
