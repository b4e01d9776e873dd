package disk

import "golang.org/x/sys/windows"

// Measure returns the usage of the volume that holds the folder.
func Measure(path string) (Usage, error) {
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return Usage{}, err
	}
	var free, total uint64
	if err := windows.GetDiskFreeSpaceEx(name, &free, &total, nil); err != nil {
		return Usage{}, err
	}
	return Usage{FreeBytes: free, FreePercent: int(free * 100 / max(total, 1)), FreeInodePercent: 100}, nil
}
