package host

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/windows"

	"azure-node-agent/agent/fault"
	"azure-node-agent/test/must"
)

func swap[T any](t *testing.T, variable *T, value T) {
	old := *variable
	*variable = value
	t.Cleanup(func() { *variable = old })
}

// Wine does not keep a descriptor as it was given, so this looks at the calls.
func TestPermissionsAreThereFromCreation(t *testing.T) {
	var got []string
	swap(t, &sysCreateFile, func(
		name *uint16, access, share uint32, security *windows.SecurityAttributes, disposition, flags uint32,
		template windows.Handle,
	) (windows.Handle, error) {
		if disposition != windows.CREATE_NEW {
			t.Error("a file that exists would keep its permissions")
		}
		got = append(got, security.SecurityDescriptor.String())
		return windows.CreateFile(name, access, share, security, disposition, flags, template)
	})
	swap(t, &sysCreateDirectory, func(name *uint16, security *windows.SecurityAttributes) error {
		err := windows.CreateDirectory(name, security)
		if err == nil {
			got = append(got, security.SecurityDescriptor.String())
		}
		return err
	})
	swap(t, &sysSetSecurity, func(
		_ string, _ windows.SE_OBJECT_TYPE, parts windows.SECURITY_INFORMATION, owner, _ *windows.SID, list, _ *windows.ACL,
	) error {
		if parts != windows.OWNER_SECURITY_INFORMATION|windows.DACL_SECURITY_INFORMATION|
			windows.PROTECTED_DACL_SECURITY_INFORMATION {
			t.Errorf("it sets the parts %#x", parts)
		}
		descriptor, err := windows.NewSecurityDescriptor()
		must.Succeed(t, errors.Join(err, descriptor.SetOwner(owner, false), descriptor.SetDACL(list, true, false)))
		got = append(got, descriptor.String())
		return nil
	})
	disk, dir := windowsDisk(), t.TempDir()
	must.Succeed(t, disk.WriteFile(dir+`\secret`, []byte("x"), Attributes{Mode: 0o600}))
	must.Succeed(t, disk.WriteFile(dir+`\public`, []byte("x"), Attributes{Mode: 0o666}))
	must.Succeed(t, disk.Mkdir(dir+`\private`, Attributes{Mode: 0o700}))
	must.Succeed(t, disk.Mkdir(dir+`\shared`, Attributes{Mode: 0o755}))
	must.Succeed(t, disk.Mkdir(dir, Attributes{Mode: 0o700}))

	const file, folder = "(A;;FA;;;SY)(A;;FA;;;BA)", "(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)"
	const everyoneReads = "(A;;0x1200a9;;;WD)"
	want := []string{
		"O:BAD:P" + file, "O:BAD:P" + file + everyoneReads,
		"O:BAD:P" + folder, "O:BAD:P" + folder + everyoneReads, "O:BAD:" + folder,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestStatReadsBackWhatWasStored(t *testing.T) {
	for _, disk := range []Disk{windowsDisk(), {Layout: LayoutOf(Windows), Root: t.TempDir()}} {
		dir := `C:`
		if disk.Root == "" {
			dir = t.TempDir()
		}
		for _, mode := range []fs.FileMode{0o644, 0o600, 0o755, 0o640, 0o444, 0o700} {
			attributes := Attributes{Mode: mode}
			must.Succeed(t, disk.WriteFile(dir+`\file`, nil, attributes))
			must.Succeed(t, disk.Mkdir(dir+`\folder`, attributes))
			for _, path := range []string{dir + `\FILE`, dir + `\folder`} {
				if info, err := disk.Stat(path); err != nil || info.Attributes != disk.Stored(attributes) {
					t.Errorf("%s with mode %o reads back as %o, %v", path, mode, info.Mode, err)
				}
			}
		}
		if _, err := disk.ReadFile(dir + `\no\file`); !os.IsNotExist(err) {
			t.Errorf("reading a missing file: %v", err)
		}
	}
}

func TestLoosenedPermissionsShow(t *testing.T) {
	disk, path, secret := windowsDisk(), t.TempDir()+`\secret`, Attributes{Mode: 0o600}
	must.Succeed(t, disk.WriteFile(path, nil, secret))
	loose, err := windows.SecurityDescriptorFromString("D:(A;;FA;;;BA)(A;;FA;;;WD)")
	must.Succeed(t, err)
	list, _, err := loose.DACL()
	must.Succeed(t, err)
	must.Succeed(t,
		windows.SetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION, nil, nil, list, nil))
	if info, err := disk.Stat(path); err != nil || info.Mode != 0o666 {
		t.Errorf("got %o, %v", info.Mode, err)
	}
}

func hold(t *testing.T, path string) (release func()) {
	must.Succeed(t, os.WriteFile(path, []byte("old"), 0o600))
	handle, err := windows.CreateFile(windows.StringToUTF16Ptr(path), windows.GENERIC_READ, 0, nil,
		windows.OPEN_EXISTING, 0, 0)
	must.Succeed(t, err)
	return func() { _ = windows.CloseHandle(handle) }
}

func TestAFileThatIsHeldOpen(t *testing.T) {
	disk := windowsDisk()
	for name, use := range map[string]func(path string) error{
		"replace": func(path string) error { return disk.WriteFile(path, []byte("new"), Attributes{Mode: 0o600}) },
		"remove":  disk.Remove,
		"read":    func(path string) error { _, err := disk.ReadFile(path); return err },
	} {
		t.Run(name+" waits", func(t *testing.T) {
			path := t.TempDir() + `\file`
			time.AfterFunc(100*time.Millisecond, hold(t, path))
			must.Succeed(t, use(path))
			if content, _ := os.ReadFile(path); string(content) != map[string]string{"replace": "new", "read": "old"}[name] {
				t.Errorf("it holds %q", content)
			}
		})
		t.Run(name+" gives up", func(t *testing.T) {
			swap(t, &heldFor, 20*time.Millisecond)
			path := t.TempDir() + `\file`
			release := hold(t, path)
			err := use(path)
			release()
			if !strings.Contains(fault.RemedyOf(err), "held it open") || !strings.Contains(err.Error(), path) {
				t.Errorf("got %v", err)
			}
			names, _ := disk.ReadDir(filepath.Dir(path))
			if content, _ := os.ReadFile(path); string(content) != "old" || len(names) != 1 {
				t.Errorf("it left %q in %q", content, names)
			}
		})
	}
}

func TestAReadOnlyFileIsReplaced(t *testing.T) {
	path := t.TempDir() + `\file`
	must.Succeed(t, os.WriteFile(path, nil, 0o400))
	must.Succeed(t, windowsDisk().WriteFile(path, []byte("new"), Attributes{Mode: 0o644}))
	if content, _ := os.ReadFile(path); string(content) != "new" {
		t.Errorf("it holds %q", content)
	}
}
