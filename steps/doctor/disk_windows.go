package doctor

import "golang.org/x/sys/windows"

func measureDisk(path string) (diskUsage, error) {
	var free, total uint64
	name, err := windows.UTF16PtrFromString(path)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &free, &total, nil)
	}
	return diskUsage{freeBytes: free, freePercent: percent(free, total), freeInodePercent: 100}, err
}
