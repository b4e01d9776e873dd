package disk

import "golang.org/x/sys/unix"

// Measure returns the usage of the file system that holds path.
func Measure(path string) (Usage, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(path, &stat); err != nil {
		return Usage{}, err
	}
	return Usage{
		FreeBytes:   stat.Bavail * uint64(stat.Bsize), //nolint:gosec // A block size is positive.
		FreePercent: percent(stat.Bavail, stat.Blocks), FreeInodePercent: percent(stat.Ffree, stat.Files),
		ReadOnly: stat.Flags&unix.ST_RDONLY != 0,
	}, nil
}

func percent(part, whole uint64) int {
	if whole == 0 {
		return 100
	}
	return int(float64(part) * 100 / float64(whole))
}
