package host

import (
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/windows"

	"azure-node-agent/agent/host/internal/acl"
)

func hasPrivileges() bool { return windows.GetCurrentProcessToken().IsElevated() }

func hasOtherNames(fs.FileInfo) bool { return true }

// accessTo finds no folder closed: Windows lets users pass through those that they may not open.
func accessTo(path string, _ fs.FileInfo, forDaemon bool) (others access, _ error) {
	descriptor, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT,
		windows.OWNER_SECURITY_INFORMATION|windows.DACL_SECURITY_INFORMATION)
	if err == nil {
		others.writer, others.replacer, err = acl.Writers(descriptor, filepath.Dir(path) == path, !forDaemon)
	}
	return others, pathError("read permissions of", path, err)
}
