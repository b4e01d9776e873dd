package acl

import (
	"testing"

	"golang.org/x/sys/windows"
)

func TestWriters(t *testing.T) {
	const (
		admins = "O:BAD:(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)"
		users  = "S-1-5-32-545"
		modify = "0x1301bf"
	)
	for _, tt := range []struct {
		what, descriptor string
		isVolume         bool
		writer, replacer string
	}{
		{"readable", admins + "(A;;FRFX;;;BU)", false, "", ""},
		{"as ProgramData", admins + "(A;CI;0x116;;;BU)", false, users, ""},
		{"only for what is inside", admins + "(A;OICIIO;" + modify + ";;;BU)", false, "", ""},
		{"a folder that users may modify", admins + "(A;;" + modify + ";;;BU)", false, users, users},
		{"such a volume", admins + "(A;;" + modify + ";;;BU)", true, users, ""},
		{"owned by users", "O:BUD:(A;;FA;;;SY)", false, users, users},
	} {
		descriptor, err := windows.SecurityDescriptorFromString(tt.descriptor)
		if err != nil {
			t.Fatal(err)
		}
		writer, replacer, err := Writers(descriptor, tt.isVolume, false)
		if writer != tt.writer || replacer != tt.replacer || err != nil {
			t.Errorf("%s: got %q, %q, %v", tt.what, writer, replacer, err)
		}
	}
}
