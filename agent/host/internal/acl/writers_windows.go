package acl

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

// Writers names an ordinary user or group that can change a file or folder, and one that can also take away
// what is in the folder. Many may add to C:\ or C:\ProgramData without that. With trustSelf, this process's
// user is no ordinary one.
func Writers(descriptor *windows.SECURITY_DESCRIPTOR, isVolume, trustSelf bool) (writer, replacer string, _ error) {
	self, err := windows.CreateWellKnownSid(windows.WinLocalSystemSid)
	if trustSelf {
		self, err = currentUser()
	}
	if err != nil {
		return "", "", err
	}
	list, _, _ := descriptor.DACL()
	if list == nil {
		return "anyone", "anyone", nil
	}
	if owner, _, _ := descriptor.Owner(); owner != nil && !trusted(owner, self) {
		return owner.String(), owner.String(), nil
	}
	replaceRights := windows.ACCESS_MASK(fileDeleteChild | windows.WRITE_DAC | windows.WRITE_OWNER | windows.GENERIC_ALL)
	if !isVolume {
		replaceRights |= windows.DELETE
	}
	for i := range uint32(list.AceCount) {
		var entry *windows.ACCESS_ALLOWED_ACE
		if err := windows.GetAce(list, i, &entry); err != nil {
			return "", "", err
		}
		if entry.Header.AceType == windows.ACCESS_DENIED_ACE_TYPE || entry.Header.AceFlags&windows.INHERIT_ONLY_ACE != 0 {
			continue
		}
		// An entry of a rarer type, such as one with a condition, is taken to be for anyone.
		name := "anyone"
		if entry.Header.AceType == windows.ACCESS_ALLOWED_ACE_TYPE {
			sid := (*windows.SID)(unsafe.Pointer(&entry.SidStart))
			if name = sid.String(); trusted(sid, self) {
				continue
			}
		}
		if entry.Mask&writeRights != 0 {
			writer = name
		}
		if entry.Mask&replaceRights != 0 {
			replacer = name
		}
	}
	return writer, replacer, nil
}
