package acl

import (
	"io/fs"
	"testing"

	"golang.org/x/sys/windows"
)

func TestModeGoesByMeaning(t *testing.T) {
	const admins = "(A;;FA;;;SY)(A;;FA;;;BA)"
	for text, want := range map[string]fs.FileMode{
		"O:BAD:P" + admins:                              0o600,
		"O:SYD:AI(A;ID;FA;;;BA)(A;OICIIO;GA;;;CO)":      0o600,
		"O:BAD:P(D;;FA;;;BG)" + admins:                  0o600,
		"O:BAD:P" + admins + "(A;;0x80;;;BU)":           0o600,
		"O:BAD:P" + admins + "(A;;FRFX;;;WD)":           0o644,
		"O:BAD:P" + admins + "(A;OICIIO;GR;;;BU)":       0o644,
		"O:BAD:P" + admins + "(A;;FR;;;S-1-5-21-9-9-9)": 0o644,
		"O:BAD:P" + admins + "(A;;WD;;;AU)":             0o622,
		"O:BAD:P" + admins + "(A;;SD;;;AU)":             0o622,
		"O:BUD:P" + admins:                              0o666,
		"O:BA":                                          0o666,
		// What a new folder inherits from C:\.
		"O:BAD:AI" + admins + "(A;OICIID;0x1200a9;;;BU)(A;CIID;0x4;;;BU)(A;CIID;0x2;;;BU)": 0o666,
	} {
		descriptor, err := windows.SecurityDescriptorFromString(text)
		if err != nil {
			t.Fatal(text, err)
		}
		if got, err := Mode(descriptor); got != want || err != nil {
			t.Errorf("%s: got %o, %v; want %o", text, got, err, want)
		}
	}
}
