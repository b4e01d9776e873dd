package metadata

import (
	"unsafe"

	"golang.org/x/sys/windows"

	"azure-node-agent/metadata/internal/smbios"
)

func firmware(func(string) ([]byte, error)) smbios.Facts { return smbios.Parse(rawSMBIOS()) }

// rawSMBIOS returns the firmware's table, or nil.
func rawSMBIOS() []byte {
	const provider = 'R'<<24 | 'S'<<16 | 'M'<<8 | 'B'
	getTable := windows.NewLazySystemDLL("kernel32.dll").NewProc("GetSystemFirmwareTable")
	if getTable.Find() != nil {
		return nil
	}
	size, _, _ := getTable.Call(provider, 0, 0, 0)
	if size == 0 {
		return nil
	}
	table := make([]byte, size)
	written, _, _ := getTable.Call(provider, 0, uintptr(unsafe.Pointer(&table[0])), size)
	if written > size {
		return nil
	}
	return table[:written]
}
