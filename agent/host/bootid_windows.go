package host

import (
	"strconv"
	"unsafe"

	"golang.org/x/sys/windows"
)

// windowsBootID is the time of the boot, less the changes of the clock that Windows has added to it since.
func windowsBootID() string {
	var times struct {
		boot, _, _ int64
		_, _       uint32
		bias, _    int64
	}
	const class = windows.SystemTimeOfDayInformation
	if windows.NtQuerySystemInformation(class, unsafe.Pointer(&times), uint32(unsafe.Sizeof(times)), nil) != nil {
		return ""
	}
	return strconv.FormatInt(times.boot-times.bias, 10)
}
