package host

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"azure-node-agent/agent/fault"
	"azure-node-agent/agent/host/internal/acl"
	"azure-node-agent/agent/retry"
)

var fullErrors = []error{windows.ERROR_DISK_FULL, windows.ERROR_HANDLE_DISK_FULL, windows.ERROR_DISK_QUOTA_EXCEEDED}

// Tests look at the descriptors that these are given, and shorten the wait.
var (
	sysCreateFile      = windows.CreateFile
	sysCreateDirectory = windows.CreateDirectory
	sysSetSecurity     = windows.SetNamedSecurityInfo
	// heldFor is how long a virus scanner or a reader may keep a file open.
	heldFor = 10 * time.Second
)

func security(attributes Attributes, folder, setOwner bool) (*windows.SecurityAttributes, error) {
	descriptor, err := acl.Access{Folder: folder, Public: !attributes.Private(), Personal: !setOwner}.Descriptor()
	length := uint32(unsafe.Sizeof(windows.SecurityAttributes{}))
	return &windows.SecurityAttributes{Length: length, SecurityDescriptor: descriptor}, err
}

// createFile makes the file with its final permissions: a handle opened before a change would keep its access.
func createFile(path string, attributes Attributes, setOwner bool) (*os.File, error) {
	name, nameErr := windows.UTF16PtrFromString(path)
	access, err := security(attributes, false, setOwner)
	if err = errors.Join(nameErr, err); err != nil {
		return nil, pathError("create", path, err)
	}
	handle, err := sysCreateFile(name, windows.GENERIC_WRITE, 0, access, windows.CREATE_NEW,
		windows.FILE_ATTRIBUTE_NORMAL|windows.FILE_FLAG_OPEN_REPARSE_POINT, 0)
	if err != nil {
		return nil, pathError("create", path, err)
	}
	return os.NewFile(uintptr(handle), path), nil
}

// makeDir also takes from an existing folder, and from what inherits from it, the access that its parent gave.
func makeDir(path string, attributes Attributes, setOwner bool) error {
	name, nameErr := windows.UTF16PtrFromString(path)
	access, err := security(attributes, true, setOwner)
	if err = errors.Join(nameErr, err); err != nil {
		return pathError("mkdir", path, err)
	}
	if err := sysCreateDirectory(name, access); !errors.Is(err, fs.ErrExist) {
		return pathError("mkdir", path, err)
	}
	if stat, err := os.Stat(path); err != nil || !stat.IsDir() {
		return pathError("mkdir", path, windows.ERROR_DIRECTORY)
	}
	parts := windows.SECURITY_INFORMATION(windows.DACL_SECURITY_INFORMATION | windows.PROTECTED_DACL_SECURITY_INFORMATION)
	if setOwner {
		parts |= windows.OWNER_SECURITY_INFORMATION
	}
	owner, _, ownerErr := access.SecurityDescriptor.Owner()
	list, _, err := access.SecurityDescriptor.DACL()
	if err = errors.Join(ownerErr, err); err == nil {
		err = sysSetSecurity(path, windows.SE_FILE_OBJECT, parts, owner, nil, list, nil)
	}
	if now, _ := attributesOf(path, nil); err == nil && now != stored(attributes) {
		// Wine adds the parent's entries even to a protected list.
		err = setExactly(name, parts, access.SecurityDescriptor)
	}
	return pathError("set permissions of", path, err)
}

// setExactly sets a folder's descriptor with no regard to its parent or its contents.
func setExactly(name *uint16, parts windows.SECURITY_INFORMATION, descriptor *windows.SECURITY_DESCRIPTOR) error {
	folder, err := windows.CreateFile(name, windows.WRITE_DAC|windows.WRITE_OWNER, 0, nil,
		windows.OPEN_EXISTING, windows.FILE_FLAG_BACKUP_SEMANTICS, 0)
	if err != nil {
		return err
	}
	return errors.Join(windows.SetKernelObjectSecurity(folder, parts, descriptor), windows.CloseHandle(folder))
}

func attributesOf(path string, _ fs.FileInfo) (attributes Attributes, _ error) {
	err := whileHeld("read permissions of", path, func() error {
		descriptor, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT,
			windows.OWNER_SECURITY_INFORMATION|windows.DACL_SECURITY_INFORMATION)
		if err == nil {
			attributes.Mode, err = acl.Mode(descriptor)
		}
		return err
	})
	return attributes, err
}

// copyAttributes has nothing to add: of a file's permissions, the agent keeps whether everyone may read.
func copyAttributes(string, *os.File) error { return nil }

// stored keeps of a mode only whether everyone may read. The agent lets no ordinary user write.
func stored(attributes Attributes) Attributes {
	if attributes.Private() {
		return Attributes{Mode: acl.Private}
	}
	return Attributes{Mode: acl.Readable}
}

func readFile(path string) (content []byte, _ error) {
	err := whileHeld("open", path, func() (err error) {
		content, err = os.ReadFile(path)
		return err
	})
	return content, err
}

func rename(from, to string) error {
	source, sourceErr := windows.UTF16PtrFromString(from)
	target, err := windows.UTF16PtrFromString(to)
	if err = errors.Join(sourceErr, err); err != nil {
		return pathError("replace", to, err)
	}
	if flags, err := windows.GetFileAttributes(target); err == nil && flags&windows.FILE_ATTRIBUTE_READONLY != 0 {
		// If this fails, so does the move.
		_ = windows.SetFileAttributes(target, flags&^windows.FILE_ATTRIBUTE_READONLY)
	}
	return whileHeld("replace", to, func() error {
		return windows.MoveFileEx(source, target, windows.MOVEFILE_REPLACE_EXISTING|windows.MOVEFILE_WRITE_THROUGH)
	}, windows.ERROR_ACCESS_DENIED)
}

func remove(path string) error {
	return whileHeld("remove", path, func() error { return os.Remove(path) }, windows.ERROR_ACCESS_DENIED)
}

// syncDir has nothing to do: the move was written through, and NTFS keeps changes to folders in order.
func syncDir(string) error { return nil }

// whileHeld repeats a call that fails because another program has the file open. Some calls report
// that with other errors too.
func whileHeld(operation, path string, call func() error, alsoHeld ...windows.Errno) error {
	signs := slices.Concat(alsoHeld,
		[]windows.Errno{windows.ERROR_SHARING_VIOLATION, windows.ERROR_LOCK_VIOLATION, windows.ERROR_USER_MAPPED_FILE})
	var held bool
	schedule := retry.Schedule{First: 2 * time.Millisecond, Longest: 200 * time.Millisecond, Growth: 2, Timeout: heldFor}
	err := retry.Do(context.Background(), schedule, func(context.Context) error {
		err := call()
		errno, _ := errors.AsType[windows.Errno](err)
		if held = slices.Contains(signs, errno); held {
			return errno
		} else if errno != 0 {
			err = errno
		}
		return retry.Stop(err)
	})
	if held {
		return fault.New(fault.Disk, "%w", &fs.PathError{Op: operation, Path: path, Err: err}).
			Fix("close the program that has held it open for %s, or check its permissions with icacls, and run again", heldFor)
	}
	return pathError(operation, path, err)
}

func pathError(operation, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: operation, Path: path, Err: err}
}
