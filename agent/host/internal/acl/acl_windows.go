// Package acl translates between Windows security descriptors and the few modes that the agent uses.
package acl

import (
	"fmt"
	"io/fs"
	"unsafe"

	"golang.org/x/sys/windows"
)

// The modes that a descriptor can mean. They combine.
const (
	Private  fs.FileMode = 0o600
	Readable fs.FileMode = 0o644
	writable fs.FileMode = 0o622
)

const (
	trustedInstaller = "S-1-5-80-956008885-3418522649-1831038044-1853292631-2271478464"
	fileDeleteChild  = 0x40
	readRights       = windows.FILE_READ_DATA | windows.GENERIC_READ | windows.GENERIC_ALL
	writeRights      = windows.FILE_WRITE_DATA | windows.FILE_APPEND_DATA | fileDeleteChild | windows.DELETE |
		windows.WRITE_DAC | windows.WRITE_OWNER | windows.GENERIC_WRITE | windows.GENERIC_ALL
)

// Access is who may use a file or a folder, beside SYSTEM and Administrators.
type Access struct {
	Folder bool
	// Public lets everyone read. A folder does not pass that on: kubelet keeps keys in such folders.
	Public bool
	// Personal lets this process's user in, and keeps that user the owner, for a run without privileges.
	Personal bool
}

// Descriptor returns a descriptor that inherits nothing.
func (a Access) Descriptor() (*windows.SECURITY_DESCRIPTOR, error) {
	owner, trustees, inherit := "O:BA", []string{"SY", "BA"}, ""
	if a.Personal {
		user, err := currentUser()
		if err != nil {
			return nil, err
		}
		owner, trustees = "", append(trustees, user.String())
	}
	if a.Folder {
		inherit = "OICI"
	}
	text := owner + "D:P"
	for _, trustee := range trustees {
		text += fmt.Sprintf("(A;%s;FA;;;%s)", inherit, trustee)
	}
	if a.Public {
		text += "(A;;FRFX;;;WD)"
	}
	return windows.SecurityDescriptorFromString(text)
}

// Mode says what a descriptor lets ordinary users do, however it spells that. Entries that deny are
// not counted, and those that only pass access on to a folder's contents are.
func Mode(descriptor *windows.SECURITY_DESCRIPTOR) (fs.FileMode, error) {
	user, err := currentUser()
	if err != nil {
		return 0, err
	}
	list, _, _ := descriptor.DACL()
	owner, _, _ := descriptor.Owner()
	// Without a list anyone may do anything, and an owner may rewrite the list.
	if list == nil || owner != nil && !trusted(owner, user) {
		return Readable | writable, nil
	}
	mode := Private
	for i := range uint32(list.AceCount) {
		var entry *windows.ACCESS_ALLOWED_ACE
		if err := windows.GetAce(list, i, &entry); err != nil {
			return 0, err
		}
		if entry.Header.AceType == windows.ACCESS_DENIED_ACE_TYPE {
			continue
		}
		// An entry of a rarer type, such as one with a condition, is taken to be for anyone.
		if entry.Header.AceType == windows.ACCESS_ALLOWED_ACE_TYPE &&
			trusted((*windows.SID)(unsafe.Pointer(&entry.SidStart)), user) {
			continue
		}
		if entry.Mask&readRights != 0 {
			mode |= Readable
		}
		if entry.Mask&writeRights != 0 {
			mode |= writable
		}
	}
	return mode, nil
}

// trusted includes this process's user, who is an administrator unless the files are in a folder of that user's.
func trusted(sid, user *windows.SID) bool {
	return sid.Equals(user) || sid.IsWellKnown(windows.WinLocalSystemSid) ||
		sid.IsWellKnown(windows.WinBuiltinAdministratorsSid) ||
		sid.IsWellKnown(windows.WinCreatorOwnerSid) || sid.String() == trustedInstaller
}

func currentUser() (*windows.SID, error) {
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return nil, err
	}
	return user.User.Sid, nil
}
